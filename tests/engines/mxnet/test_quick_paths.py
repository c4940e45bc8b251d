import json

import pytest
from support import in_mxnet


@pytest.mark.slow
def test_each_quick_path_gives_the_bits_of_the_usual_one():
    differing_bytes = json.loads(in_mxnet("quick_paths.py"))
    assert differing_bytes == {"bound passes": 0, "sgd": 0, "to halves": 0, "from halves": 0, "sum of halves": 0}

import json

import pytest
from support import in_mxnet


@pytest.mark.slow
def test_an_operator_is_compiled_at_its_first_call_and_is_then_mxnet_s_own():
    assert json.loads(in_mxnet("operators.py")) == {
        "before": ["_stand_in", "_stand_in"],
        "after": ["clip", "FullyConnected"],
        "clipped": [[-1, 0.5, 1]] * 2,
        "shape": [[2, 7]],
    }

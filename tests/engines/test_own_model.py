import shutil

import pytest
from pictures import write
from support import SPEED, study_of

GOOD = "from mxnet.gluon import nn\n\ndef build(classes):\n    return nn.Dense(classes)\n"
WRONG_SHAPE = """import torch

class build(torch.nn.Module):
    def forward(self, x):
        return x @ x.flatten()
"""


def test_editing_the_file_renames_only_its_cells_and_moving_it_renames_none(here, tmp_path):
    def names(path):
        return list(folder.configure(study_of(SPEED | {"model": ["lenet", f"{path}:build"], "code": "parts"})).cells())

    folder = here({})
    write(tmp_path, {"nets/mine.py": GOOD, "parts/layer.py": ""})
    before = names("nets/mine.py")
    shutil.move("nets", "elsewhere")
    write(tmp_path, {"parts/__pycache__/layer.pyc": "x"})
    assert names("elsewhere/mine.py") == before
    for edit in ({"parts/layer.py": "# new"}, {"elsewhere/mine.py": f"{GOOD}\n"}):
        write(tmp_path, edit)
        after = names("elsewhere/mine.py")
        assert (after[0] == before[0], after[1] == before[1]) == (True, False)
        before = after


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "text", "said"),
    [
        ("mxnet", GOOD.replace("Dense", "Dence"), 'File "nets/mine.py", line 4, in build'),
        (
            "torch",
            WRONG_SHAPE,
            'File "nets/mine.py", line 5, in forward',
        ),
        ("mxnet", GOOD.replace("Dense(classes)", "Dense(3)"), "it must give a score for each of 1000 classes"),
    ],
    ids=["a misspelling", "a wrong shape", "too few classes"],
)
def test_a_mistake_shows_where_it_is(here, tmp_path, engine, text, said):
    write(tmp_path, {"nets/mine.py": text})
    folder = here(study_of(SPEED | {"engine": engine, "model": "nets/mine.py:build", "image_size": 8}))
    (name,) = folder.freeze()
    assert said in folder.job("train", name).stdout

import pytest
from support import EQUIVALENCE_DATA, study_of, succeeded


@pytest.fixture
def trained(here):
    """Trains those cells of some experiments that have the global batch of EQUIVALENCE."""

    def train(*experiments):
        top = {"datasets": EQUIVALENCE_DATA, "hardware": {"oversubscribe": True, "devices_per_node": 2}}
        folder = here(study_of({}, **top) | {"experiments": dict(zip("abcd", experiments, strict=False))})
        names = [name for name, cell in folder.freeze().items() if cell.global_batch == 48]
        for name in names:
            succeeded(folder.job("train", name))
        return folder, names

    return train

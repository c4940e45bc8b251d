import pytest
from stand_ins import StandInSlurm


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    return StandInSlurm(tmp_path / "bin", monkeypatch)

import pytest
from stand_ins import StandInSlurm
from support import SMALL_STUDY, StudyFolder, succeeded


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A study that has run, in a folder whose name needs quoting everywhere. Tests only read it."""
    folder = StudyFolder.create(tmp_path_factory.mktemp("done") / """Ada's "big" $study (2)""", SMALL_STUDY)
    succeeded(folder.snakemake())
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return finished.copy(tmp_path / "a copy")


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    return StandInSlurm(tmp_path / "bin", monkeypatch)

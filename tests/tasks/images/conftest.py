import pytest
from pictures import Packing, write


@pytest.fixture
def having(tmp_path, capsys):
    """Writes a source's files, and returns what packs it."""
    return lambda files: Packing(write(tmp_path / "source", files), capsys)

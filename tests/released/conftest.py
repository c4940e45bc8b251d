import pytest
from released.opening import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture
def study(release, tmp_path):
    """The release's study folder, at a path that it has never been at."""
    return release.unpack(tmp_path)

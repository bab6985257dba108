import pytest
from sky import Sky, without_credentials
from stage import Stage


@pytest.fixture
def stage(cogway):
    stage = Stage(cogway)
    yield stage
    stage.release_all()


@pytest.fixture
def sky(cogway, shared_environments):
    """With a home that holds no credentials, so that no bucket can be reached."""
    sky = Sky(cogway)
    cogway.env = without_credentials(cogway)
    yield sky
    sky.release_all()

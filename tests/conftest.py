import pytest

pytest.register_assert_rewrite("harness")

from harness import Cogway  # noqa: E402


@pytest.fixture
def cogway(tmp_path):
    program = Cogway(tmp_path)
    yield program
    program.close()


@pytest.fixture
def shared_environments(cogway, tmp_path_factory):
    """Spares a test the building of Python environments that an earlier test has built."""
    folder = tmp_path_factory.getbasetemp() / "environments"
    folder.mkdir(exist_ok=True)
    cogway.home.mkdir(mode=0o700, exist_ok=True)
    (cogway.home / "environments").symlink_to(folder)

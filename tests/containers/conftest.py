import os
import socket

import pytest
from engines import Engine, service
from stage import Stage


@pytest.fixture(scope="session")
def testbed():
    """Settings that keep these services apart from a testbed that a developer has running."""
    if os.getuid() != 0:
        pytest.skip("the testbed needs root")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # The folder is fixed because it keeps the image's files, which take a minute to make.
    return {"TESTBED_DIR": "/var/tmp/cogway-testbed", "TESTBED_REGISTRY_PORT": str(port)}


@pytest.fixture(scope="session")
def podman(testbed):
    with service("image", testbed) as variables:
        yield Engine("podman", variables)


@pytest.fixture(scope="session")
def docker(testbed, podman):
    with service("dockerd", testbed) as variables:
        yield Engine("docker", variables)


@pytest.fixture(scope="session")
def registry(testbed):
    with service("registry", testbed) as variables:
        yield variables["TESTBED_REGISTRY"]


@pytest.fixture(params=["podman", "docker"])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def stage(cogway, engine):
    """Steps run in the testbed's image, and no test may leave a container or a volume behind."""
    stage = Stage(cogway)
    cogway.env |= engine.variables
    arguments = ["--network=none", f"--volume={stage.folder}:{stage.folder}"]
    stage.configure(
        images={"alpine": engine.image},
        containers={"engine": engine.name, "arguments": arguments},
    )
    yield stage
    stage.release_all()
    cogway.close()
    left = engine.containers()
    if left:
        engine("rm", "--force", "--volumes", *left)
    assert left == []
    assert engine("volume", "ls", "--quiet") == ""

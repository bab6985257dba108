import os
import socket

import pytest
from containers.engines import TESTBED, service
from minio import Bucket
from sky import Sky, without_credentials
from stage import Stage


@pytest.fixture(scope="session")
def minio():
    if os.getuid() != 0 or not TESTBED.is_dir():
        pytest.skip("needs root, and the testbed in ../shared")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # The folder is fixed because it keeps the programs, which take a while to install.
    folder = "/var/tmp/cogway-buckets" + os.environ.get("PYTEST_XDIST_WORKER", "")
    settings = {"TESTBED_DIR": folder, "TESTBED_S3_PORT": str(port)}
    with service("s3", settings) as variables:
        yield variables


@pytest.fixture
def bucket(cogway, minio, request):
    """Its parameter is a scheme, the way to its credentials, and whose rclone to use."""
    cogway.env = without_credentials(cogway)
    bucket = Bucket(cogway, minio, *getattr(request, "param", "s3 variables testbed").split())
    yield bucket
    cogway.close()
    assert bucket.mounts() == []


@pytest.fixture
def stage(cogway, bucket):
    stage = Stage(cogway)
    yield stage
    stage.release_all()


@pytest.fixture
def sky(cogway, bucket, shared_environments):
    sky = Sky(cogway)
    yield sky
    sky.release_all()

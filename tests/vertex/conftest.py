"""Google's real SDKs, in a network that has nothing but loopback."""

import fcntl
import os
import subprocess
import sys

import pytest
from google_sdks import current_sdk, environment, unshare
from harness import wait_until

LOOPBACK_UP = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
print("up", flush=True)
sys.stdin.read()
"""
SETTINGS = "resources: {gpus: [T4]}\nenv: {DO_NOT_TRACK: '1'}\n"


@pytest.fixture(scope="session")
def sdk():
    return current_sdk()


@pytest.fixture(scope="session")
def old_sdk():
    """It only speaks gRPC. Its PyYAML and Shapely do not build, and it cannot import urllib3 2."""
    return environment(
        "kfp==1.8.20 google-cloud-pipeline-components==1.0.42 google-cloud-aiplatform==1.24.1 "
        "setuptools<80",
        "google.cloud.aiplatform, kfp.v2.components.executor_main",
        "pyyaml>=6,<7\nshapely>=2\nurllib3<2\n",
    )


@pytest.fixture
def cogway(cogway):
    """All its commands share one such network, and so does the server that they start."""
    (cogway.config / "cogway").mkdir()
    (cogway.config / "cogway/cogway.yaml").write_text(SETTINGS)
    cogway.env |= {"DO_NOT_TRACK": "1", "NO_GCE_CHECK": "true"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*unshare(), sys.executable, "-c", LOOPBACK_UP], **pipes) as holder:
        assert holder.stdout.readline() == b"up\n"
        as_user = ["--user", "--preserve-credentials"] * (os.getuid() != 0)
        cogway.command[:0] = ["nsenter", f"--target={holder.pid}", "--net", *as_user]
        yield cogway
        cogway.close()
        wait_until(lambda: not is_served(cogway), "the idle server to end")
    del cogway.command[:-1]
    # So that closing it again starts no server outside.
    (cogway.home / "server.lock").unlink(missing_ok=True)


def is_served(cogway):
    try:
        with (cogway.home / "server.lock").open() as lock:
            fcntl.lockf(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False

"""A bucket on the testbed's MinIO, and the ways in which Cogway can be given access to it."""

import contextlib
import os
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import wait_until


def ways(*names):
    return pytest.mark.parametrize("bucket", names, indirect=True)


BOTH_RCLONES = ways("s3 variables testbed", "s3 variables debian")


class Bucket:
    def __init__(self, cogway, minio, scheme, access, rclone):
        self._cogway, self._config = cogway, Path(minio["RCLONE_CONFIG"])
        self._tools = minio["PATH"].split(":")[0]
        self.name = f"b-{uuid.uuid4().hex[:8]}"
        self.uri = f"{scheme}://{self.name}"
        self.rclone("mkdir", "")
        if access == "variables":
            cogway.env |= {key: value for key, value in minio.items() if key.startswith("AWS_")}
        else:
            remote = self._config.read_text().replace("[s3]", f"[{scheme}]")
            cogway.env["RCLONE_CONFIG"] = str(cogway.write("rclone.conf", remote))
        tools = cogway.root / "tools"
        tools.mkdir()
        (tools / "rclone").symlink_to(
            f"{self._tools if rclone == 'testbed' else '/usr/bin'}/rclone"
        )
        assert (tools / "rclone").exists(), "needs Debian's package rclone"
        cogway.env["PATH"] = f"{tools}:{cogway.env['PATH']}"

    def rclone(self, verb, path, *options, **keywords):
        path = path.removeprefix(self.uri).lstrip("/")
        command = [f"{self._tools}/rclone", "--config", self._config, verb, *options]
        env = {"HOME": os.fspath(self._cogway.root)}
        return subprocess.check_output([*command, f"s3:{self.name}/{path}"], env=env, **keywords)

    def write(self, path, content):
        self.rclone("rcat", path, input=content if isinstance(content, bytes) else content.encode())
        return f"{self.uri}/{path}"

    def read(self, path):
        return self.rclone("cat", path).decode()

    def files(self, path=""):
        return sorted(self.rclone("lsf", path, "-R", "--files-only").decode().splitlines())

    def await_rclone(self, verb):
        """Returns the id of the process that Cogway has started to do that with this bucket."""

        def find():
            for path in Path("/proc").glob("[0-9]*/cmdline"):
                with contextlib.suppress(OSError):
                    words = path.read_text(errors="replace").split("\0")
                    if (
                        words[0].endswith("rclone")
                        and verb in words
                        and any(self.name in word for word in words)
                    ):
                        return int(path.parent.name)
            return None

        return wait_until(find, f"rclone {verb}")

    def mounts(self):
        lines = Path("/proc/self/mounts").read_text().splitlines()
        return [line for line in lines if str(self._cogway.home) in line]

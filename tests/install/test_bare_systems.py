"""The packages, installed in root directories that hold nothing else of this machine."""

import os
import shlex
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, REPO

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="chroot needs root")

PYTHON_VERSION = (REPO / ".python-version").read_text().strip()
USER = "1000:1000"
TRAIN_DIGITS = "cogway init digits && cd digits && cogway run pipeline.py && cogway show last"
# Mounts the root on itself first, since overlays need it to be a mount point.
ENTER_ROOT = """
root=$1 user=$2; shift 2
mount --bind "$root" "$root" && mount --rbind /dev "$root/dev" && mount -t proc proc "$root/proc"
cd "$root" && pivot_root . mnt && umount -l /mnt && exec chroot --userspec="$user" / "$@"
"""


def run_command(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class RootDirectory:
    def __init__(self, path):
        self.path = path
        for name in ("dev", "etc", "home/user", "mnt", "proc", "tmp"):
            (path / name).mkdir(parents=True, exist_ok=True)
        path.chmod(0o755)
        (path / "tmp").chmod(0o1777)
        os.chown(path / "home/user", 1000, 1000)
        # Only what it takes to reach the package indexes.
        for name in ("hosts", "resolv.conf"):
            shutil.copy(f"/etc/{name}", path / "etc")
        shutil.copy(ssl.get_default_verify_paths().cafile, path / "etc/index.pem")

    def build_command(self, user=USER):
        """Returns the arguments that run, in this root, the shell script that follows them."""
        environment = ["PATH=/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/home/user"]
        environment += ["SSL_CERT_FILE=/etc/index.pem", "PIP_CERT=/etc/index.pem"]
        environment += ["UV_PYTHON_DOWNLOADS=never", "DEBIAN_FRONTEND=noninteractive"]
        enter = ["unshare", "--mount", "sh", "-c", ENTER_ROOT, "sh", str(self.path), user]
        return ["env", "-i", *environment, *enter, "sh", "-c"]

    def run(self, script, user=USER):
        return run_command(*self.build_command(user), f"cd && {script}")

    def copy_package(self, pattern):
        (package,) = (REPO / "build/dist").glob(pattern)
        shutil.copy(package, self.path / "tmp")
        return f"/tmp/{package.name}"


def assert_trains_digits(root, prefix=""):
    report = root.run(prefix + TRAIN_DIGITS)
    assert "SUCCEEDED" in report
    assert "published" in report


@pytest.fixture(scope="module")
def old_glibc_root(tmp_path_factory):
    """glibc 2.28 and a shell, with Python under /opt. It has no other library."""
    root = RootDirectory(tmp_path_factory.mktemp("old-glibc"))
    sysroot = REPO / ".toolchain/portable/x86_64-conda-linux-gnu/sysroot"
    shutil.copytree(sysroot / "lib64", root.path / "lib64", True, shutil.ignore_patterns("*.a"))
    run_command(
        *("micromamba", "create", "--quiet", "--yes", "--prefix", root.path / "opt/python"),
        *("--relocate-prefix", "/opt/python", "--override-channels", "--channel", "conda-forge"),
        *(f"python={PYTHON_VERSION}", "pip", "bash", "coreutils", "libstdcxx", "tar"),
    )
    (root.path / "bin").mkdir()
    (root.path / "bin/sh").symlink_to("/opt/python/bin/bash")
    shutil.copy(shutil.which("busybox"), root.path / "bin/umount")
    assert "version 2.28" in root.run("/lib64/libc.so.6")
    return root


def test_wheel_trains_digits_on_glibc_2_28(old_glibc_root):
    wheel = old_glibc_root.copy_package("*.whl")
    old_glibc_root.run(f"python3 -m venv venv && venv/bin/pip install {wheel}")
    assert "cogway" in old_glibc_root.run("venv/bin/cogway --version")
    # uv and NumPy need these, as the manylinux tags allow.
    for name in ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"):
        shutil.copy(old_glibc_root.path / "opt/python/lib" / name, old_glibc_root.path / "lib64")
    assert_trains_digits(old_glibc_root, ". venv/bin/activate && ")


@pytest.mark.parametrize("origin", ["wheel", "build"])
def test_ssh_agent_runs_on_glibc_2_28(cogway, old_glibc_root, origin):
    cogway.command = [str(BINARY)]
    if origin == "wheel":
        (wheel,) = (REPO / "build/dist").glob("*.whl")
        run_command("uv", "pip", "install", "--no-deps", "--prefix", cogway.root / "wheel", wheel)
        cogway.command = [str(cogway.root / "wheel/bin/cogway")]
    # ssh's last argument is the remote command.
    enter = shlex.join(old_glibc_root.build_command())
    ssh = cogway.write("bin/ssh", f'#!/bin/bash\nexec {enter} "cd && ${{@: -1}}"\n')
    ssh.chmod(0o755)
    target = f"{{kind: slurm, ssh: login, folder: {origin}}}"
    cogway.write("cogway.yaml", f"targets: {{cluster: {target}}}")
    path = f"{ssh.parent}:{os.environ['PATH']}"
    result = cogway("doctor", "--target", "cluster", status=2, env={"PATH": path})
    # Only a running agent can report that the login node has no Slurm.
    assert "sbatch" in result.stdout + result.stderr
    assert list((old_glibc_root.path / "home/user" / origin).glob("tools/agent-*/cogway"))


def test_deb_trains_digits_on_bare_debian_12(tmp_path):
    run_command("debootstrap", "--variant=minbase", "bookworm", tmp_path)
    root = RootDirectory(Path(tmp_path))
    package = root.copy_package("*.deb")
    root.run(f"apt-get update && apt-get install --yes --no-install-recommends {package}", "0:0")
    assert_trains_digits(root)
    shutil.rmtree(tmp_path)

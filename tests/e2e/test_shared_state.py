"""Two hosts on one state directory. The second is a set of namespaces with another boot id."""

import contextlib
import os
import shutil
import subprocess
import uuid

import pytest
from harness import wait_until
from stage import chain, crash, history, is_alive, step

UNSHARE = ["unshare", *["--map-root-user"] * (os.getuid() != 0), "--mount", "--uts"]
training = chain(step("train", "hold"))


@contextlib.contextmanager
def on_other_host(cogway, shares_kernel=False):
    """Commands that start within this see other pids, as in a container if `shares_kernel`."""
    script = "hostname other-host"
    if not shares_kernel:
        boot_id = cogway.write("boot_id", str(uuid.uuid4()))
        script += f" && mount --bind {boot_id} /proc/sys/kernel/random/boot_id"
    program = cogway.command
    namespaces = [*UNSHARE, "--pid", "--kill-child", "--mount-proc"]
    cogway.command = [*namespaces, "sh", "-c", f'{script} && "$@"', "sh", *program]
    try:
        yield
    finally:
        cogway.command = program


def test_a_second_host_is_refused_until_the_first_has_finished(cogway, stage):
    with on_other_host(cogway):
        driver = cogway.start_run(training)
    stage.await_start("train")
    for command in (["runs"], ["cancel", "last"]):
        assert "in use on the host 'other-host'" in cogway(*command, status=2).stderr
    stage.release("train")
    run = driver.wait()
    assert cogway.show().json == run.json
    assert cogway.run(training).executed == set()


def test_a_killed_host_does_not_keep_others_out(cogway, stage):
    with on_other_host(cogway):
        driver = cogway.start_run(training)
    stage.await_start("train")
    crash(driver)
    stage.release("train")
    cogway("resume", "last")
    assert history(cogway, "train") == ["interrupted", "succeeded"]


def test_cancel_does_not_signal_the_pid_of_a_driver_in_a_container(cogway, stage):
    driver = cogway.start_run(training)
    stage.await_start("train")
    with on_other_host(cogway, shares_kernel=True):
        assert cogway.show().states == {"train": "RUNNING"}
        for command in ("cancel", "resume"):
            refusal = cogway(command, "last", status=2, timeout=30).stderr
            assert f"driven on the host or container '{os.uname().nodename}'" in refusal
    stage.release("train")
    driver.wait()


def test_a_step_on_another_host_is_awaited_but_not_signaled(cogway, stage):
    driver = cogway.start_run(training)
    pid = stage.await_start("train")
    crash(driver)
    with on_other_host(cogway):
        refusal = cogway("cancel", "last", status=2, timeout=30).stderr
        assert f"running on the host or container '{os.uname().nodename}'" in refusal
        resumed = cogway.start("resume", "last")
    wait_until(lambda: "adopted" in resumed.stderr, "the step to be adopted")
    assert is_alive(pid)
    stage.release("train")
    resumed.wait()
    assert history(cogway, "train") == ["succeeded"]


@pytest.fixture
def mount_backing_directory(cogway):
    """Mounts one directory through FUSE. Like two hosts' mounts, two of these share no locks."""
    if not shutil.which("rclone") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("it needs rclone and FUSE")
    backing = cogway.root / "backing"
    backing.mkdir()
    servers = []

    def mount(name):
        point = cogway.root / name
        point.mkdir()
        options = ["--vfs-cache-mode=writes", "--vfs-write-back=0s", "--dir-cache-time=0s"]
        options += [f"--cache-dir={point}-cache", "--config=/dev/null"]
        servers.append(subprocess.Popen(["rclone", "mount", *options, backing, point]))
        wait_until(point.is_mount, "the mount")
        return point

    yield mount
    for server in servers:
        server.terminate()
        server.wait()


def test_without_shared_locks_an_owner_file_keeps_the_second_host_out(
    cogway, mount_backing_directory
):
    first, second = ({"COGWAY_HOME": mount_backing_directory(name)} for name in "ab")
    owner_file = cogway.root / "backing" / "host.owner"
    with on_other_host(cogway):
        cogway("runs", env=first)
        assert not owner_file.exists()
        server = cogway.start("serve", "--port=0", env=first)
    wait_until(lambda: owner_file.exists() and owner_file.read_text(), "the owner file")
    refusal = cogway("runs", env=second, status=2).stderr
    assert "in use on the host 'other-host'" in refusal
    assert f"delete {second['COGWAY_HOME']}/host.owner" in refusal
    crash(server)

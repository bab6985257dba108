"""`cogway doctor` on machines that lack things. PATH holds only what each test puts there."""

import shutil

import pytest


class Machine:
    def __init__(self, cogway):
        self.cogway, self.bin = cogway, cogway.root / "bin"
        self.bin.mkdir()
        cogway.env |= {"PATH": str(self.bin), "HOME": str(cogway.root)}
        for name in (
            "PYENV_ROOT",
            "UV_PYTHON_INSTALL_DIR",
            "CUDA_VISIBLE_DEVICES",
            "SSL_CERT_FILE",
        ):
            cogway.env.pop(name, None)

    def stand_in(self, name, script=":"):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def examine(self, *options, **more):
        report = self.cogway("doctor", "--json", *options, **more).json["machine"]
        assert all(each["ready"] == bool(each["has"]) != bool(each["fix"]) for each in report)
        return {each["name"]: each for each in report}


@pytest.fixture
def machine(cogway):
    return Machine(cogway)


@pytest.mark.parametrize(
    ("manager", "command"),
    [
        ("apt-get", "sudo apt-get install"),
        ("dnf", "sudo dnf install"),
        ("x", "Install the package"),
    ],
)
def test_a_bare_machine_is_told_what_to_install(machine, manager, command):
    machine.stand_in(manager)
    report = machine.examine()
    packages = {"python": "python3", "containers": "podman", "fuse": "fuse3"}
    for name in ("python", "bubblewrap", "containers", "rclone", "fuse", "git"):
        assert report[name]["fix"].endswith(f"{command} {packages.get(name, name)}")
    assert "docs.astral.sh" in report["uv"]["fix"]
    assert "--fit" in report["gpus"]["fix"]
    printed = machine.cogway("doctor").stdout
    del report["space"]  # It may have changed meanwhile.
    assert all(each["has"] in printed and each["fix"] in printed for each in report.values())


def test_what_is_there_is_named(machine):
    for name in ("uv", "rclone", "git", "podman", "python3.12"):
        machine.stand_in(name)
    (machine.bin / "bwrap").symlink_to(shutil.which("bwrap"))
    machine.stand_in("nvidia-smi", "echo 0, GPU-1, 15360, Tesla T4")
    report = machine.examine()
    for name in ("uv", "rclone", "git", "containers", "python", "bubblewrap"):
        assert str(machine.bin) in report[name]["has"]
    assert "T4" in report["gpus"]["has"]
    assert not list((machine.cogway.home / "tools").iterdir())


def test_what_is_there_but_broken_gets_another_fix(machine):
    machine.stand_in("bwrap", "exit 1")
    machine.stand_in("docker", "exit 1")
    machine.stand_in("nvidia-smi", "echo Driver/library version mismatch; exit 18")
    report = machine.examine("--python", "no-such-env", env={"SSL_CERT_FILE": "/no/such.pem"})
    assert "namespace" in report["bubblewrap"]["fix"]
    assert "daemon" in report["containers"]["fix"]
    assert "version mismatch" in report["gpus"]["fix"]
    assert "no-such-env" in report["python"]["fix"]
    assert "SSL_CERT_FILE" in report["certificates"]["fix"]


def test_a_small_disk_is_reported(machine):
    cogway = machine.cogway
    cogway.home.mkdir()
    small_disk = ["--size", "50000000", "--tmpfs", str(cogway.home)]
    cogway.command[:0] = [shutil.which("bwrap"), "--dev-bind", "/", "/", *small_disk]
    assert f"MB free in {cogway.home}. Run `cogway gc`" in machine.examine()["space"]["fix"]


def test_faulty_settings_or_a_bad_state_folder_are_named_with_their_fix(cogway):
    cogway.write("cogway.yaml", "jbos: 2")
    said = cogway("doctor", status=2)
    assert "Did you mean 'jobs'" in said.stderr and "bubblewrap" in said.stdout
    assert (
        "set COGWAY_HOME" in cogway("doctor", env={"COGWAY_HOME": "/dev/null/x"}, status=2).stderr
    )

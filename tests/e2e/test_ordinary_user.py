"""What root's privileges could hide: private state, and mounts and recovery without them."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from harness import BINARY, Cogway, shell
from kfp import dsl, kubernetes
from kfp.dsl import Dataset, Input, Output, OutputPath
from stage import adjusted, chain, crash, is_alive, kill_launcher_above, step

NOBODY = 65534


@pytest.fixture
def cogway():
    """Runs as `nobody` if the tests run as root, so it needs a folder and a copy within reach."""
    with tempfile.TemporaryDirectory() as folder:
        program = Cogway(Path(folder).resolve())
        if os.getuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            program.command = [*drop, shutil.copy(BINARY, folder)]
            program.env |= {"HOME": folder, "PATH": os.defpath}
        yield program
        program.close()


def open_to_others(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o077


def test_a_new_state_folder_is_closed_to_others_whatever_the_umask(cogway, stage):
    cogway.run(chain(step("train")), umask=0)
    assert not open_to_others(cogway.home)


def test_in_a_folder_with_other_things_each_part_of_the_state_is_closed(cogway, stage):
    cogway.home.mkdir()
    cogway.home.chmod(0o777)
    (cogway.home / "notes").touch()
    cogway.start_run(chain(step("train", "hold")), umask=0)
    stage.await_start("train")
    parts = [part for part in cogway.home.iterdir() if part.name != "notes"]
    assert cogway.home / "state.db-wal" in parts
    assert [part for part in parts if open_to_others(part)] == []
    assert open_to_others(cogway.home)


def test_a_steps_own_temporary_folders_are_closed_to_others(cogway, stage):
    cogway.run(chain(step("train", 'note modes $(stat -c %a "$HOME" "$TMPDIR")')), umask=0)
    assert stage.notes("train", "modes") == ["700 700"]


def test_volumes_and_guarded_inputs_work_without_privileges(cogway, stage):
    stage.configure(kubernetes={"secrets": {"hub": {"token": {"env": "HUB"}}}})
    make = step("make", 'echo rows >"$data"', data=Output[Dataset])
    script = """
        set -e; echo more >>"$data"; touch /scratch/file /claim/file
        note sees $(id -u) $(cat /etc/hub/token "$data")
    """
    change = step("change", script, data=Input[Dataset])
    read = step("read", 'cp "$data" "$text"', data=Input[Dataset], text=OutputPath(str))

    @dsl.pipeline
    def mounts() -> str:
        claim = kubernetes.CreatePVC(pvc_name="c", access_modes=["ReadWriteOnce"], size="1Gi")
        data = make().output
        changed = change(data=data)
        kubernetes.mount_pvc(changed, claim.outputs["name"], "/claim")
        kubernetes.empty_dir_mount(changed, "scratch", "/scratch")
        kubernetes.use_secret_as_volume(changed, "hub", "/etc/hub")
        return read(data=data).after(changed).output

    assert cogway.run(mounts, env={"HUB": "hunter2 "}).outputs == {"Output": "rows\n"}
    assert stage.notes("change", "sees") == [f"{os.getuid() or NOBODY} hunter2 rows more"]


def test_steps_in_a_namespace_are_adopted_or_cleared_away_after_a_crash(cogway, stage):
    @dsl.pipeline
    def pair():
        for name in ("adopted", "lost"):
            adjusted(step(name, "hold"), lambda t: kubernetes.empty_dir_mount(t, "v", "/scratch"))()

    driver = cogway.start_run(pair)
    stage.await_start("adopted")
    lost = stage.await_start("lost")
    crash(driver)
    kill_launcher_above(lost)
    resumed = cogway.start("resume", "last")
    stage.await_start("lost", 2)
    assert not is_alive(lost)
    stage.release_all()
    resumed.wait()
    assert stage.starts == {"adopted": 1, "lost": 2}


def test_read_only_outputs_hinder_neither_a_retry_nor_gc(cogway, stage):
    script = """
        mkdir "$data" "$data/inner" "$HOME/inner" && touch "$data/inner/file" "$HOME/inner/file" &&
        chmod -R a-w "$data" "$HOME" "$COGWAY_CHECKPOINT_DIR" && is_mended
    """
    cogway.run(chain(step("freeze", script, data=Output[Dataset])), status=1)
    stage.mend()
    run = cogway("resume", "last", "--json")
    cogway("gc", "--older-than", "0s")
    assert list(cogway.home.rglob(f"*{run.run_id}*")) == []


def test_a_state_folder_that_cannot_be_written_is_named(cogway, stage):
    cogway.home.mkdir(mode=0o555)
    result = cogway.run(chain(step("train")), env={"COGWAY_HOME": cogway.home / "x"}, status=2)
    assert str(cogway.home) in result.stderr
    assert "Permission denied" in result.stderr


def test_file_accesses_are_observed_without_privileges(cogway):
    read = shell("read", 'cat "$(cat "$list")" >"$out"', list=str, out=OutputPath(str))
    # Only observation can find this file, which no argument names.
    manifest = cogway.write("manifest", str(cogway.folder / "rows"))
    for content, executed in [("1", {"read"}), ("1", set()), ("2", {"read"})]:
        cogway.write("rows", content)
        result = cogway.run(read, "-p", f"list={manifest}")
        assert (result.outputs["out"], result.executed) == (content, executed)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a setuid program")
@pytest.mark.parametrize(("name", "attempt_count"), [("sudo", 1), ("helper", 2)])
def test_setuid_program_gets_its_privileges(cogway, name, attempt_count):
    program = Path(shutil.copy(shutil.which("id"), cogway.folder / name))
    program.chmod(0o4755)
    identify = shell(
        "identify", f'"$directory/{name}" -u >"$out"', directory=str, out=OutputPath(int)
    )
    result = cogway.run(identify, "-p", f"directory={cogway.folder}")
    assert (result.outputs["out"], result.step("identify")["attempts"]) == (0, attempt_count)

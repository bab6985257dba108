"""A full disk and torn files give clear errors and lose no earlier run."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from kfp import dsl
from kfp.dsl import Dataset, Output, OutputPath
from stage import await_exit, chain, crash, history, launcher_above, step

DISK_BYTES = 8 << 20


class SmallDisk:
    """A tmpfs over the state folder, in a mount namespace that the program's commands enter."""

    def __init__(self, cogway):
        cogway.home.mkdir()
        script = f'mount -t tmpfs -o size={DISK_BYTES} small "$0" && echo mounted && exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, cogway.home],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"mounted\n"
        pid = self._holder.pid
        self.enter = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]
        self.enter += ["env", f"--chdir={cogway.folder}"]
        self._filler = Path(f"/proc/{pid}/root{cogway.home}/filler")

    def fill(self, leaving=0):
        with contextlib.suppress(OSError):
            self._filler.write_bytes(bytes(DISK_BYTES))
        assert os.statvfs(self._filler).f_bavail == 0
        os.truncate(self._filler, self._filler.stat().st_size - leaving)

    def delete(self, name):
        self._filler.with_name(name).unlink()

    def make_room(self):
        self._filler.unlink(missing_ok=True)

    def close(self):
        self._holder.communicate()


@pytest.fixture
def disk(cogway, stage):
    disk, program = SmallDisk(cogway), cogway.command
    cogway.command = disk.enter + program
    yield disk
    disk.make_room()
    cogway.close()
    cogway.command = program
    disk.close()


answer = step("answer", 'echo said; echo 42 >"$n"', n=OutputPath(int))


@dsl.pipeline
def earlier() -> int:
    return answer().output


def assert_intact(cogway, run):
    assert cogway.show(run.run_id).json == run.json
    assert cogway.logs("answer", run.run_id) == "said\n"
    assert cogway.run(earlier).executed == set()


def says_disk_is_full(result):
    words = ("disk is full", "out of disk space", "No space left on device")
    return any(word in result.stderr for word in words)


def test_a_run_on_a_full_disk_is_refused_clearly(cogway, stage, disk):
    run = cogway.run(earlier)
    disk.fill()
    assert says_disk_is_full(cogway.run(chain(step("train")), status=2))
    assert "train" not in stage.starts
    disk.make_room()
    assert_intact(cogway, run)


def test_runs_can_be_read_on_a_full_disk(cogway, stage, disk):
    run = cogway.run(earlier)
    disk.fill()
    assert [listed["run_id"] for listed in cogway.runs()] == [run.run_id]
    assert cogway.show().json == run.json
    assert cogway.logs("answer") == "said\n"
    cogway("why", "last", "answer")


def test_a_killed_run_can_be_read_on_a_full_disk(cogway, stage, disk):
    """Its latest transactions are only in the write-ahead log."""
    driver = cogway.start_run(chain(step("prepare"), step("train", "hold")))
    stage.await_start("train")
    crash(driver)
    disk.delete("state.db-shm")
    disk.fill()
    assert cogway.show().states == {"prepare": "SUCCEEDED", "train": "RUNNING"}


def test_gc_frees_a_disk_that_runs_have_filled(cogway, stage, disk):
    run = cogway.run(earlier)
    cogway.run(chain(step("big", 'head -c 4000000 /dev/zero >"$data"', data=Output[Dataset])))
    disk.fill()
    report = cogway("gc", "--older-than", "0s", "--keep", run.run_id, "--json").json
    assert report["freed_bytes"] >= 4_000_000
    assert_intact(cogway, run)


def test_a_step_that_fills_the_disk_fails_as_such_and_can_be_resumed(cogway, stage, disk):
    run = cogway.run(earlier)
    script = f'is_mended || head -c {DISK_BYTES} /dev/zero >"$data" 2>/dev/null'
    failed = cogway.run(chain(step("big", script, data=Output[Dataset])), status=1)
    assert says_disk_is_full(failed)
    # Nobody has made room: what fills the disk is the step's own partial output.
    stage.mend()
    assert cogway("resume", "last", "--json").states == {"big": "SUCCEEDED"}
    assert_intact(cogway, run)


def test_a_step_that_ends_on_a_full_disk_is_not_run_again(cogway, stage, disk):
    run = cogway.run(earlier)
    # An output of this size makes the record need new blocks.
    script = 'printf %09000d 0 >"$text"; note written; hold; echo lost line'
    train = step("train", script, text=OutputPath(str))
    driver = cogway.start_run(chain(train, step("report")))
    stage.await_note("train", "written")
    disk.fill()
    stage.release("train")
    stopped = driver.wait(1)
    assert says_disk_is_full(stopped)
    assert f"cogway resume {stopped.run_id[:8]}" in stopped.stderr

    disk.make_room()
    resumed = cogway("resume", "last", "--json")
    assert resumed.step("train")["outputs"] == {"text": "0" * 9000}
    assert (stage.starts["train"], stage.starts["report"]) == (1, 1)
    assert_intact(cogway, run)


def test_wherever_the_space_runs_out_a_resume_finishes_the_run(cogway, stage, disk):
    run = cogway.run(earlier)
    file = cogway.compile(chain(step("one"), step("two"), step("three")), "three.yaml")
    statuses = set()
    for kibibytes in range(0, 2048, 24):
        stage.clear_ledger()
        disk.fill(leaving=kibibytes << 10)
        result = cogway.run(file, "--no-cache", status=None)
        statuses.add(result.status)
        disk.make_room()
        if result.status == 0:
            break
        assert says_disk_is_full(result), result
        if result.status == 1:
            cogway("resume", result.run_id)
        expected = {"one": 1, "two": 1, "three": 1} if result.status == 1 else {}
        assert stage.starts == expected, result
    assert statuses == {0, 1, 2}
    assert_intact(cogway, run)


def end_unseen(cogway, stage):
    """Leaves a run whose step `train` has ended with nobody to see it. Returns its record."""
    driver = cogway.start_run(chain(step("train", "hold"), step("report")))
    launcher = launcher_above(stage.await_start("train"))
    crash(driver)
    stage.release("train")
    await_exit(launcher)
    [record] = (cogway.home / "runs" / cogway.show().run_id).rglob("*.record")
    return record


DAMAGE = {
    "end-cut": lambda content: content[:-10],
    "start-cut": lambda content: content[:10],
    "altered": lambda content: content.replace(b'"succeeded"', b'"failed"'),
    "zeroed": lambda content: bytes(len(content)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_step_with_a_damaged_record_restarts_and_says_why(cogway, stage, damage):
    run = cogway.run(earlier)
    record = end_unseen(cogway, stage)
    record.write_bytes(DAMAGE[damage](record.read_bytes()))
    assert f"{record} is truncated or damaged" in cogway("resume", "last").stderr
    assert history(cogway, "train") == ["interrupted", "succeeded"]
    assert stage.starts == {"answer": 1, "train": 2, "report": 1}
    assert_intact(cogway, run)


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")])
def test_a_step_whose_record_never_reached_the_disk_runs_again(cogway, stage, lose):
    lose(end_unseen(cogway, stage))
    cogway("resume", "last")
    assert stage.starts == {"train": 2, "report": 1}


def test_a_torn_database_journal_loses_no_earlier_run(cogway, stage):
    run = cogway.run(earlier)
    journal = cogway.home / "state.db-wal"
    driver = cogway.start_run(chain(step("prepare"), step("train", "hold")))
    stage.await_start("train")
    crash(driver)
    os.truncate(journal, journal.stat().st_size - 100)
    stage.release("train")
    assert cogway("resume", "last", "--json").json["state"] == "SUCCEEDED"
    assert_intact(cogway, run)


def test_a_truncated_database_is_named_and_left_as_it_is(cogway, stage):
    cogway.run(earlier)
    database = cogway.home / "state.db"
    whole = database.read_bytes()
    database.write_bytes(whole[:5000])
    for command in (["runs"], ["run", "pipeline.yaml"], ["gc", "--older-than", "0s"]):
        said = cogway(*command, status=2).stderr
        assert str(database) in said
        assert "backup" in said
    assert database.read_bytes() == whole[:5000]
    database.write_bytes(whole)
    assert cogway.run(earlier).executed == set()

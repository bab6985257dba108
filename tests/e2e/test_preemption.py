"""Interruptions, and the checkpoints that let a step go on after them."""

import itertools
import os
import signal
from pathlib import Path

from kfp import dsl
from kfp.dsl import Dataset, Input, Model, Output
from stage import (
    await_exit,
    chain,
    crash,
    history,
    is_alive,
    kill_launcher_above,
    launcher_above,
    step,
    with_retries,
)

HOLD_ONCE = '[ "$COGWAY_ATTEMPT" != 1 ] || hold'
LOAD = 'note loaded $(cat "$COGWAY_CHECKPOINT_DIR/epoch")'
SAVE = 'echo 7 >"$COGWAY_CHECKPOINT_DIR/epoch"'


def preempt(stage, name, attempt=1):
    os.kill(launcher_above(stage.await_start(name, attempt)), signal.SIGTERM)


def test_a_preempted_step_saves_a_checkpoint_and_restarts_from_it(cogway, stage):
    # It leaves with 0, as trainers do after saving, and has no retries.
    train = step("train", f"{LOAD}; note ready; {HOLD_ONCE}", on_sigterm=f"{SAVE}; exit 0")
    driver = cogway.start_run(chain(train))
    stage.await_note("train", "ready")
    preempt(stage, "train")
    assert "preempted" in driver.wait().stderr
    assert stage.notes("train", "loaded") == ["", "7"]
    assert history(cogway, "train") == ["interrupted", "succeeded"]


def test_preemptions_back_off_and_leave_the_retries_untouched(cogway, stage):
    script = 'note retry $KFP_RETRY_INDEX; note time $(date +%s.%N); [ "$COGWAY_ATTEMPT" -gt 2 ]'
    driver = cogway.start_run(chain(with_retries(step("train", f"{script} || hold; exit 1"), 1)))
    for attempt in (1, 2):
        stage.await_note("train", "time", attempt)
        preempt(stage, "train", attempt)
    driver.wait(1)
    assert history(cogway, "train") == ["interrupted", "interrupted", "failed", "failed"]
    assert stage.notes("train", "retry") == ["0", "0", "0", "1"]
    # Load can only lengthen these.
    pauses = [float(b) - float(a) for a, b in itertools.pairwise(stage.notes("train", "time"))]
    assert pauses[0] >= 0.49
    assert pauses[1] >= 0.99


def test_a_preempted_step_that_ignores_sigterm_is_killed_and_restarted(cogway, stage):
    driver = cogway.start_run(chain(step("train", HOLD_ONCE, on_sigterm=":")), "--grace", "0.1s")
    preempt(stage, "train")
    driver.wait()
    assert history(cogway, "train") == ["interrupted", "succeeded"]


def test_a_shutdown_that_ends_the_driver_too_is_made_good_by_resume(cogway, stage):
    driver = cogway.start_run(chain(step("prepare"), step("train", HOLD_ONCE)))
    launcher = launcher_above(stage.await_start("train"))
    driver.send(signal.SIGTERM)
    driver.wait(-signal.SIGTERM)
    os.kill(launcher, signal.SIGTERM)
    await_exit(launcher)
    cogway("resume", "last")
    assert history(cogway, "train") == ["interrupted", "succeeded"]
    assert stage.starts == {"prepare": 1, "train": 2}


def test_the_processes_of_a_killed_launcher_end_before_the_restart(cogway, stage):
    script = "setsid sleep 600 & note child $!; hold"
    driver = cogway.start_run(chain(step("train", script)))
    first, child = stage.await_start("train"), int(stage.await_note("train", "child"))
    kill_launcher_above(first)
    stage.await_start("train", 2)
    assert not is_alive(first)
    assert not is_alive(child)
    stage.release("train")
    assert "its launcher was killed" in driver.wait().stderr
    assert history(cogway, "train") == ["interrupted", "succeeded"]


def test_resume_restarts_a_step_after_a_reboot(cogway, stage):
    train = step("train", f"{LOAD}; {SAVE}; note ready; {HOLD_ONCE}")
    driver = cogway.start_run(chain(step("prepare"), train))
    stage.await_note("train", "ready")
    trainer = stage.await_start("train")
    crash(driver)
    kill_launcher_above(trainer)
    os.killpg(trainer, signal.SIGKILL)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    for record in cogway.home.rglob("*.record"):
        record.write_text(record.read_text().replace(boot, "an earlier boot"))
    assert "the machine restarted" in cogway("resume", "last").stderr
    assert stage.notes("train", "loaded") == ["", "7"]
    assert stage.starts == {"prepare": 1, "train": 2}


def test_id_and_checkpoint_last_through_retries_and_resumes_but_outputs_do_not(cogway, stage):
    script = """
        note place "$COGWAY_STEP_ID $COGWAY_CHECKPOINT_DIR"
        note kept $(ls "$COGWAY_CHECKPOINT_DIR")
        touch "$COGWAY_CHECKPOINT_DIR/$COGWAY_ATTEMPT"
        mkdir -p "$model"; touch "$model/part-$COGWAY_ATTEMPT"
        is_mended
    """
    cogway.run(chain(with_retries(step("train", script, model=Output[Model]), 1)), status=1)
    stage.mend()
    result = cogway("resume", "last", "--json")
    assert len(set(stage.notes("train", "place"))) == 1
    assert stage.notes("train", "kept") == ["", "1", "1 2"]
    assert os.listdir(result.step("train")["outputs"]["model"]["uri"]) == ["part-3"]


def test_iterations_and_runs_each_have_an_id_and_a_checkpoint_of_their_own(cogway, stage):
    work = step("work", f"note id $COGWAY_STEP_ID; {LOAD}; {SAVE}", n=int)

    @dsl.pipeline
    def sweep():
        with dsl.ParallelFor([1, 1]) as n:
            work(n=n)

    for _ in range(2):
        cogway.run(sweep, "--no-cache", "-j", 1)
    assert len(set(stage.notes("work", "id"))) == 4
    assert stage.notes("work", "loaded") == [""] * 4


def training(rows="a", code=""):
    prepare = step("prepare", f'echo {rows} >"$data"', data=Output[Dataset])
    script = f'note folder "$COGWAY_CHECKPOINT_DIR"; {LOAD}; {SAVE}; is_mended {code}'
    train = step("train", script, data=Input[Dataset])

    @dsl.pipeline(name="training")
    def pipeline():
        train(data=prepare().output)

    return pipeline


def checkpoints_set_aside(stage):
    folder = Path(stage.notes("train", "folder")[0])
    assert folder != Path(stage.notes("train", "folder")[-1])
    return [(folder / "epoch").read_text()]


def test_result_from_a_kept_checkpoint_of_other_code_is_not_cached(cogway, stage):
    cogway.run(training(), status=1)
    fixed = cogway.compile(training(code="|| true"))
    cogway("resume", "last", fixed, "--keep-checkpoint")
    assert stage.notes("train", "loaded") == ["", "7"]
    assert cogway.run(fixed).executed == {"train"}


def test_a_result_from_a_checkpoint_of_the_same_code_is_cached(cogway, stage):
    cogway.run(training(), status=1)
    stage.mend()
    cogway("resume", "last")
    assert cogway.run(training()).executed == set()


def test_a_checkpoint_of_other_input_data_is_set_aside(cogway, stage):
    cogway.run(training(), status=1)
    stage.mend()
    cogway("resume", "last", cogway.compile(training(rows="b")))
    assert stage.notes("train", "loaded") == ["", ""]
    assert checkpoints_set_aside(stage) == ["7\n"]


def test_the_checkpoint_of_a_finished_step_that_has_changed_is_set_aside(cogway, stage):
    stage.mend()
    cogway.run(training())
    cogway("resume", "last", cogway.compile(training(code="|| true")))
    assert stage.notes("train", "loaded") == ["", ""]
    assert checkpoints_set_aside(stage) == ["7\n"]

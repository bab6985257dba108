"""Containers through crashes, cancels and time limits."""

import os
import signal

import pytest
from kfp import dsl
from kfp.dsl import OutputPath
from stage import (
    await_exit,
    await_message,
    chain,
    crash,
    history,
    step,
)

HOLD_ONCE = '[ "$COGWAY_ATTEMPT" != 1 ] || hold'
train = step("train", 'echo before; hold; echo after; echo 7 >"$n"', n=OutputPath(int))


@dsl.pipeline
def training() -> int:
    return train().output


def start(cogway, pipeline, *arguments):
    return cogway.start_run(pipeline, *arguments, runtime=None)


def launcher_of(driver):
    with open(f"/proc/{driver.pid}/task/{driver.pid}/children") as children:
        [launcher] = children.read().split()
    return int(launcher)


def test_resume_adopts_a_container_that_still_runs(cogway, stage, engine):
    driver = start(cogway, training)
    stage.await_start("train")
    containers = engine.containers()
    os.killpg(driver.pid, signal.SIGKILL)
    driver.wait(-signal.SIGKILL)
    resumed = cogway.start("resume", "last", "--json")
    await_message(resumed, "adopted")
    assert engine.containers() == containers
    stage.release("train")
    assert resumed.wait().outputs == {"Output": 7}
    assert (stage.starts, cogway.logs("train")) == ({"train": 1}, "before\nafter\n")


def test_a_container_that_ends_unseen_is_removed_and_its_result_kept(cogway, stage, engine):
    driver = start(cogway, training)
    stage.await_start("train")
    launcher = launcher_of(driver)
    crash(driver)
    stage.release("train")
    await_exit(launcher)
    assert engine.containers() == []
    assert cogway("resume", "last", "--json").outputs == {"Output": 7}
    assert stage.starts == {"train": 1}


@pytest.mark.parametrize("is_abandoned", [False, True], ids=["driven", "abandoned"])
def test_cancel_gives_every_process_in_the_container_time_to_save(
    cogway, stage, engine, is_abandoned
):
    # The step's own shell ends at once, as a wrapper script around a trainer does.
    script = """
        (trap 'note saving; await saved; note saved; exit' TERM; note ready; hold) &
        hold
    """
    driver = start(cogway, chain(step("train", script)), "--grace", "1h")
    stage.await_note("train", "ready")
    if is_abandoned:
        crash(driver)
    canceler = cogway.start("cancel", "last", "--json")
    stage.await_note("train", "saving")
    (stage.folder / "saved").touch()
    assert canceler.wait().states == {"train": "CANCELED"}
    assert stage.notes("train", "saved")
    assert engine.containers() == []


def test_a_container_that_ignores_sigterm_is_killed_after_the_grace_period(cogway, stage, engine):
    driver = start(cogway, chain(step("train", "hold", on_sigterm=":")), "--grace", "0.2s")
    stage.await_start("train")
    os.killpg(driver.pid, signal.SIGINT)
    driver.wait(130)
    assert engine.containers() == []


def test_a_time_limit_that_passes_while_the_container_starts_leaves_nothing(cogway, stage, engine):
    options = ["--step-timeout", "0.05s", "--grace", "0s"]
    result = start(cogway, chain(step("train", "hold")), *options).wait(1)
    assert "time limit" in result.step("train")["detail"]
    assert engine.containers() == []


@pytest.mark.parametrize("loss", ["SIGTERM", "SIGKILL"])
def test_a_container_whose_launcher_is_stopped_goes_before_the_restart(cogway, stage, engine, loss):
    script = 'note kept $(ls "$COGWAY_CHECKPOINT_DIR"); touch "$COGWAY_CHECKPOINT_DIR/epoch"'
    driver = start(cogway, chain(step("train", f"{script}; note ready; hold")))
    stage.await_note("train", "ready")
    [first] = engine.containers()
    os.kill(launcher_of(driver), signal.Signals[loss])
    assert stage.await_note("train", "kept", 2) == "epoch"
    assert first not in engine.containers()
    stage.release("train")
    driver.wait()
    assert history(cogway, "train") == ["interrupted", "succeeded"]


def test_a_container_that_its_engine_stops_counts_as_preempted(cogway, stage, engine):
    # At shutdown the engine may well come first, before the launcher gets its own SIGTERM.
    driver = start(cogway, chain(step("train", HOLD_ONCE, on_sigterm="exit 0")))
    stage.await_start("train")
    engine("stop", *engine.containers())
    driver.wait()
    assert history(cogway, "train") == ["interrupted", "succeeded"]

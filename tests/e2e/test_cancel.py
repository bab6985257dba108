"""Ctrl-C and `cogway cancel`."""

import os
import signal

import pytest
from harness import wait_until
from kfp import dsl, kubernetes
from stage import (
    adjusted,
    await_exit,
    await_message,
    chain,
    crash,
    history,
    is_alive,
    launcher_above,
    process_status,
    step,
    with_retries,
)

SLOW_SAVE = 'note saving; await saved; echo 7 >"$COGWAY_CHECKPOINT_DIR/epoch"; exit 0'
stubborn = step("train", "hold", on_sigterm="note ignored")


def press_ctrl_c(driver):
    os.killpg(driver.pid, signal.SIGINT)


@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "cancel-detached", "cancel-abandoned"])
def test_a_canceled_step_gets_time_to_save_a_checkpoint_for_the_resume(cogway, stage, how):
    script = 'note loaded $(cat "$COGWAY_CHECKPOINT_DIR/epoch"); hold'
    train = with_retries(step("train", script, on_sigterm=SLOW_SAVE), 3)
    detach = ["--detach"] if how == "cancel-detached" else []
    driver = cogway.start_run(
        chain(step("prepare"), train, step("report")), "--grace", "1h", *detach
    )
    stage.await_note("train", "loaded")
    if how == "cancel-abandoned":
        crash(driver)
    if how == "ctrl-c":
        press_ctrl_c(driver)
    else:
        canceler = cogway.start("cancel", "last", "--json")

    stage.await_note("train", "saving")
    assert cogway.show().json["state"] == "RUNNING"
    (stage.folder / "saved").touch()
    if how in ("ctrl-c", "cancel"):
        driver.wait(130)
    result = driver.wait(130) if how == "ctrl-c" else canceler.wait()
    assert result.json["state"] == "CANCELED"
    assert (result.states["prepare"], result.states["train"]) == ("SUCCEEDED", "CANCELED")
    assert stage.starts == {"prepare": 1, "train": 1}

    stage.release("train")
    cogway("resume", "last")
    assert stage.notes("train", "loaded") == ["", "7"]
    assert stage.starts == {"prepare": 1, "train": 2, "report": 1}


def plain(component):
    return component


def with_volume(component):
    return adjusted(component, lambda task: kubernetes.empty_dir_mount(task, "disk", "/scratch"))


@pytest.mark.parametrize("wrap", [plain, with_volume])
def test_sigterm_and_the_grace_period_reach_every_process_of_a_step(cogway, stage, wrap):
    # The step's own shell ends at once, as a wrapper script around a trainer does.
    script = """
        export me
        worker='trap "echo $me saving $0 >>$STAGE/ledger; stop=1" TERM
            echo "$me $0 $$" >>"$STAGE/ledger"
            until [ "$stop" -a -e "$STAGE/saved" -o -e "$STAGE/curtain" ]; do sleep 0.05; done
            echo "$me saved $0" >>"$STAGE/ledger"'
        sh -c "$worker" child &
        (setsid env -i me="$me" STAGE="$STAGE" sh -c "$worker" daemon &)
        sh -c "$worker" stopped &
        hold
    """
    workers = ["child", "daemon", "stopped"]
    driver = cogway.start_run(chain(wrap(step("train", script))), "--grace", "1h")
    pids = [int(stage.await_note("train", worker)) for worker in workers]
    os.kill(pids[-1], signal.SIGSTOP)

    press_ctrl_c(driver)
    stage.await_note("train", "saving", len(workers))
    await_exit(stage.await_start("train"))
    (stage.folder / "saved").touch()
    driver.wait(130)
    assert sorted(stage.notes("train", "saved")) == workers
    assert not any(map(is_alive, pids))


def test_what_ignores_sigterm_is_killed_after_the_grace_period(cogway, stage):
    script = "trap '' TERM; (setsid env -i sleep 600 & note daemon $!); hold"
    driver = cogway.start_run(chain(step("train", script)), "--grace", "0.2s")
    daemon = int(stage.await_note("train", "daemon"))
    cogway("cancel", "last")
    assert not is_alive(daemon)
    assert not is_alive(stage.await_start("train"))
    driver.wait(130)


def test_a_second_ctrl_c_kills_at_once(cogway, stage):
    driver = cogway.start_run(chain(stubborn), "--grace", "1h")
    trainer = stage.await_start("train")
    press_ctrl_c(driver)
    stage.await_note("train", "ignored")
    await_message(driver, "a second cancel kills")
    press_ctrl_c(driver)
    driver.wait(130)
    assert not is_alive(trainer)


@pytest.mark.parametrize("is_abandoned", [False, True], ids=["driven", "abandoned"])
def test_a_second_cancel_kills_at_once(cogway, stage, is_abandoned):
    driver = cogway.start_run(chain(stubborn), "--grace", "1h")
    trainer = stage.await_start("train")
    if is_abandoned:
        crash(driver)
    first = cogway.start("cancel", "last")
    stage.await_note("train", "ignored")
    assert cogway("cancel", "last", "--json").json["state"] == "CANCELED"
    assert not is_alive(trainer)
    first.wait()


def test_canceling_an_abandoned_run_says_truly_what_happens(cogway, stage):
    driver = cogway.start_run(chain(step("train", "hold")), "--grace", "7m")
    stage.await_start("train")
    crash(driver)
    said = cogway("cancel", "last").stderr
    assert "gets 7m" in said
    assert "started" not in said


def test_canceling_an_abandoned_run_keeps_a_step_that_ended_meanwhile(cogway, stage):
    driver = cogway.start_run(chain(step("train", "hold"), step("report")))
    launcher = launcher_above(stage.await_start("train"))
    crash(driver)
    stage.release("train")
    await_exit(launcher)
    canceled = cogway("cancel", "last", "--json")
    assert (canceled.json["state"], canceled.states["train"]) == ("CANCELED", "SUCCEEDED")
    cogway("resume", "last")
    assert stage.starts == {"train": 1, "report": 1}


def test_a_cancel_outlasts_a_crash_in_its_grace_period(cogway, stage):
    driver = cogway.start_run(chain(step("train", "hold", SLOW_SAVE)), "--grace", "1h")
    stage.await_start("train")
    press_ctrl_c(driver)
    stage.await_note("train", "saving")
    crash(driver)
    (stage.folder / "saved").touch()
    assert cogway("resume", "last", "--json", status=130).states == {"train": "CANCELED"}
    assert stage.starts == {"train": 1}


def test_cancel_ends_the_wait_for_a_retry(cogway, stage):
    train = adjusted(step("train", "exit 1"), lambda task: task.set_retry(1, backoff_duration="1h"))
    driver = cogway.start_run(chain(train))
    await_message(driver, "retrying")
    cogway("cancel", "last")
    assert driver.wait(130).states == {"train": "CANCELED"}
    assert history(cogway, "train") == ["failed"]


def test_cancel_stops_a_run_whose_driver_was_suspended_with_ctrl_z(cogway, stage):
    driver = cogway.start_run(chain(step("train", "hold")))
    trainer = stage.await_start("train")
    driver.send(signal.SIGSTOP)
    wait_until(lambda: process_status(driver.pid)["State"].startswith("T"), "the suspension")
    canceler = cogway.start("cancel", "last", "--json")
    await_exit(trainer)
    assert canceler.wait().json["state"] == "CANCELED"


def test_no_exit_handler_starts_after_a_cancel(cogway, stage):
    @dsl.pipeline
    def guarded():
        with dsl.ExitHandler(step("notify")()):
            step("train", "hold")()

    driver = cogway.start_run(guarded)
    stage.await_start("train")
    press_ctrl_c(driver)
    driver.wait(130)
    assert stage.starts == {"train": 1}


def test_cancel_leaves_other_runs_and_ended_runs_alone(cogway, stage):
    first = cogway.run(chain(step("first", "hold")), "--detach").run_id
    stage.await_start("first")
    second = cogway.start_run(chain(step("second", "hold")))
    stage.await_start("second")
    cogway("cancel", first[:8])
    stage.release("second")
    assert second.wait().step("second")["attempts"] == 1

    late = cogway("cancel", "last", "--json")
    assert late.json["state"] == "SUCCEEDED"
    assert "had already ended" in late.stderr


def test_what_a_finished_step_leaves_running_is_killed(cogway, stage):
    cogway.run(chain(step("train", "(setsid env -i sleep 600 & note daemon $!)")))
    assert not is_alive(int(stage.await_note("train", "daemon")))

"""Steps outlive the process that drives their run."""

import os
import pty
import signal

import pytest
from harness import wait_until
from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath
from stage import (
    await_exit,
    await_message,
    chain,
    crash,
    history,
    is_alive,
    launcher_above,
    step,
    with_retries,
)

prepare = step("prepare", 'echo rows >"$data"', data=Output[Dataset])
train = step(
    "train",
    'echo before; hold; echo after; echo "$(cat "$data") learnt" >"$model"',
    data=Input[Dataset],
    model=Output[Dataset],
)
evaluate = step("evaluate", 'cat "$model" >"$text"', model=Input[Dataset], text=OutputPath(str))
EACH_ONCE = {"prepare": 1, "train": 1, "evaluate": 1}
OUTPUTS = {"Output": "rows learnt\n"}


@dsl.pipeline
def training() -> str:
    return evaluate(model=train(data=prepare().output).output).output


@pytest.fixture(autouse=True)
def heeding_hangups(cogway):
    """Under nohup the program would inherit an ignored SIGHUP."""
    cogway.command = ["env", "--default-signal=HUP", *cogway.command]


def adopt_and_finish(cogway, stage):
    resumed = cogway.start("resume", "last", "--json")
    await_message(resumed, "adopted   train")
    stage.release("train")
    result = resumed.wait()
    assert result.outputs == OUTPUTS
    assert result.step("train")["attempts"] == 1
    assert stage.starts == EACH_ONCE
    assert cogway.logs("train") == "before\nafter\n"


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM"])
def test_resume_adopts_a_step_whose_driver_was_killed_with_its_group(cogway, stage, ending):
    driver = cogway.start_run(training)
    stage.await_start("train")
    os.killpg(driver.pid, signal.Signals[ending])
    driver.wait(-signal.Signals[ending])
    adopt_and_finish(cogway, stage)


def test_a_run_continues_when_its_terminal_is_closed(cogway, stage):
    window, terminal = pty.openpty()
    program = cogway.command
    # A session leader that opens a terminal is then controlled by it.
    cogway.command = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(terminal), *program]
    driver = cogway.start_run(training)
    cogway.command = program
    stage.await_start("train")
    os.close(terminal)
    os.close(window)
    stage.release("train")
    driver.wait()
    run = cogway.show()
    assert (run.outputs, stage.starts) == (OUTPUTS, EACH_ONCE)
    log = (cogway.home / "runs" / run.run_id / "cogway.log").read_text()
    assert "succeeded evaluate" in log


def test_a_hangup_leaves_redirected_output_where_it_is(cogway, stage):
    driver = cogway.start_run(training)
    stage.await_start("train")
    os.killpg(driver.pid, signal.SIGHUP)
    stage.release("train")
    result = driver.wait()
    assert (result.outputs, stage.starts) == (OUTPUTS, EACH_ONCE)
    assert "succeeded evaluate" in result.stderr


def test_a_hangup_does_not_end_the_build_of_an_environment(cogway, stage):
    script = f"""#!/bin/bash
        echo start >>{stage.folder}/calls
        until [ -e {stage.folder}/release-build ]; do sleep 0.05; done
        echo end >>{stage.folder}/calls; exit 1
    """
    cogway.write("bin/uv", script).chmod(0o755)

    @dsl.component(base_image="python:3")
    def unused():
        pass

    driver = cogway.start_run(unused, env={"PATH": f"{cogway.folder}/bin:{os.environ['PATH']}"})
    calls = stage.folder / "calls"
    wait_until(calls.exists, "uv to start")
    os.killpg(driver.pid, signal.SIGHUP)
    stage.release("build")
    driver.wait(2)
    assert calls.read_text().split()[:2] == ["start", "end"]


def test_a_run_goes_on_when_nobody_reads_its_progress_any_more(cogway, stage):
    reader, writer = os.pipe()
    driver = cogway.start_run(training, stderr=writer)
    stage.await_start("train")
    os.close(reader)
    os.close(writer)
    stage.release("train")
    assert driver.wait().outputs == OUTPUTS


def test_resume_collects_a_step_that_ended_meanwhile(cogway, stage):
    driver = cogway.start_run(training)
    launcher = launcher_above(stage.await_start("train"))
    crash(driver)
    stage.release("train")
    await_exit(launcher)
    assert "evaluate" not in stage.starts

    assert cogway("resume", "last", "--json").outputs == OUTPUTS
    assert stage.starts == EACH_ONCE
    assert cogway.run(training).executed == set()


def test_a_failure_while_abandoned_counts_against_the_retries(cogway, stage):
    driver = cogway.start_run(chain(with_retries(step("train", "hold; exit 7"), 1)))
    launcher = launcher_above(stage.await_start("train"))
    crash(driver)
    stage.release("train")
    await_exit(launcher)

    result = cogway("resume", "last", "--json", status=1)
    assert result.step("train")["detail"] == "exit status 7"
    assert history(cogway, "train") == ["failed", "failed"]


def test_adopted_steps_count_against_the_job_limit(cogway, stage):
    work = step("work", "hold; note end", item=int)

    @dsl.pipeline
    def sweep():
        with dsl.ParallelFor([1, 2, 3]) as item:
            work(item=item)

    driver = cogway.start_run(sweep, "-j", 2)
    stage.await_start("work1")
    stage.await_start("work2")
    crash(driver)
    resumed = cogway.start("resume", "last")
    await_message(resumed, "adopted")
    assert list(cogway.show().states.values()).count("RUNNING") == 2
    stage.release("work2")
    stage.await_start("work3")
    stage.release_all()
    resumed.wait()
    events = [(name, word) for name, word, _ in stage.ledger]
    assert events.index(("work2", "end")) < events.index(("work3", "start"))
    assert stage.starts == {"work1": 1, "work2": 1, "work3": 1}


def test_a_run_without_a_driver_is_shown_as_abandoned(cogway, stage):
    driver = cogway.start_run(training)
    stage.await_start("train")
    assert [(run["state"], run["abandoned"]) for run in cogway.runs()] == [("RUNNING", False)]
    assert "ABANDONED" not in cogway("runs").stdout

    crash(driver)
    [run] = cogway.runs()
    assert (run["state"], run["abandoned"]) == ("RUNNING", True)
    assert "ABANDONED" in cogway("runs").stdout
    assert f"cogway resume {run['run_id'][:8]}" in cogway("show", "last").stdout


def test_a_detached_run_goes_on_to_its_end_without_its_caller(cogway, stage):
    caller = cogway.start_run(training, "--detach")
    run_id = caller.wait().run_id
    with pytest.raises(ProcessLookupError):
        os.killpg(caller.pid, signal.SIGHUP)
    stage.await_start("train")
    assert not cogway.show(run_id).json["abandoned"]

    stage.release("train")
    cogway("logs", run_id, "-f")
    assert cogway.show(run_id).outputs == OUTPUTS
    assert stage.starts == EACH_ONCE


def test_detach_prints_the_id_and_lets_go_of_the_callers_pipe(cogway, stage):
    reader, writer = os.pipe()
    file = cogway.compile(training)
    cogway("run", file, "--runtime", "host", "--detach", stdout=writer)
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == cogway.show().run_id + "\n"


def test_an_abandoned_run_can_be_resumed_detached(cogway, stage):
    driver = cogway.start_run(training)
    stage.await_start("train")
    crash(driver)
    cogway("resume", "last", "--detach")
    stage.release("train")
    cogway("logs", "last", "-f")
    assert cogway.show().outputs == OUTPUTS
    assert stage.starts == EACH_ONCE


@pytest.mark.parametrize("is_abandoned", [False, True], ids=["driven", "abandoned"])
def test_logs_follow_a_running_step_to_its_end(cogway, stage, is_abandoned):
    driver = cogway.start_run(training)
    stage.await_start("train")
    if is_abandoned:
        crash(driver)
    follower = cogway.start("logs", "last", "train", "-f")
    wait_until(lambda: follower.stdout == "before\n", "the first line")
    stage.release("train")
    assert follower.wait().stdout == "before\nafter\n"


def test_logs_follow_a_step_that_has_yet_to_start(cogway, stage):
    cogway.run(chain(step("first", "hold"), step("second", "echo late")), "--detach")
    follower = cogway.start("logs", "last", "second", "-f")
    stage.await_start("first")
    stage.release("first")
    assert follower.wait().stdout == "late\n"


def test_a_second_driver_is_refused_and_told_of_the_first(cogway, stage):
    driver = cogway.start_run(training)
    trainer = stage.await_start("train")
    [error] = cogway("resume", "last", "--json", status=2).errors
    assert f"driven by process {driver.pid}" in error["message"]
    assert is_alive(trainer)
    stage.release("train")
    assert driver.wait().outputs == OUTPUTS


def test_only_one_of_several_racing_resumes_drives(cogway, stage):
    driver = cogway.start_run(training)
    stage.await_start("train")
    crash(driver)
    rivals = [cogway.start("resume", "last") for _ in range(5)]
    wait_until(lambda: [rival.process.poll() for rival in rivals].count(2) == 4, "four refusals")
    stage.release("train")
    assert sorted(rival.wait(None).status for rival in rivals) == [0, 2, 2, 2, 2]
    assert stage.starts == EACH_ONCE

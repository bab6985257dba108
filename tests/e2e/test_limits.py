"""Time limits, and the names of failures."""

import sys

import pytest
from harness import wait_until
from kfp import dsl, kubernetes
from stage import adjusted, await_exit, chain, crash, history, is_alive, step, with_retries

endless = step("train", "hold")


def with_timeout(component, seconds):
    return adjusted(component, lambda task: kubernetes.set_timeout(task, seconds))


def test_the_step_limit_holds_for_each_attempt_and_uses_up_retries(cogway, stage):
    result = cogway.run(chain(with_retries(endless, 1)), "--step-timeout", "0.2s", status=1)
    assert "time limit" in result.step("train")["detail"]
    assert history(cogway, "train") == ["failed", "failed"]


def test_a_steps_own_limit_wins_and_is_a_failure_even_if_it_exits_with_zero(cogway, stage):
    train = with_timeout(step("train", "hold", on_sigterm="exit 0"), 1)
    result = cogway.run(chain(train), "--step-timeout", "1h", status=1)
    assert "time limit of 1" in result.step("train")["detail"]


def test_a_step_past_its_limit_that_ignores_sigterm_is_killed(cogway, stage):
    train = step("train", "hold", on_sigterm=":")
    result = cogway.run(chain(train), "--step-timeout", "0.3s", "--grace", "0.1s", status=1)
    assert "time limit" in result.step("train")["detail"]


@pytest.mark.parametrize("option", ["--step-timeout", "--timeout"])
def test_a_limit_holds_while_the_run_is_abandoned(cogway, stage, option):
    file = cogway.compile(chain(endless))
    # On a loaded machine the limit can pass before the crash; then a longer one is tried.
    for seconds in (1, 4, 16, 64):
        driver = cogway.start_run(file, option, f"{seconds}s")
        wait_until(lambda d=driver: stage.starts or d.process.poll() is not None, "the step")
        driver.process.kill()
        driver.wait(None)
        if stage.starts and is_alive(trainer := stage.await_start("train")):
            break
        stage.clear_ledger()
    await_exit(trainer)
    assert "time limit" in cogway("resume", "last", "--json", status=1).stderr
    assert stage.starts == {"train": 1}


def test_the_run_limit_fails_the_run_and_starts_nothing_more(cogway, stage):
    @dsl.pipeline
    def guarded():
        with dsl.ExitHandler(step("notify")()):
            step("report")().after(with_retries(endless, 3)())

    result = cogway.run(guarded, "--timeout", "0.5s", status=1)
    assert (result.json["state"], result.json["error"]) == (
        "FAILED",
        "the run passed its time limit",
    )
    assert set(stage.starts) <= {"train"}

    stage.release("train")
    assert set(cogway("resume", "last", "--timeout", "1h", "--json").states.values()) == {
        "SUCCEEDED"
    }


def test_the_pipelines_own_deadline_limits_the_run(cogway, stage):
    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(active_deadline_seconds=1))
    def limited():
        endless()

    assert "time limit" in cogway.run(limited, status=1).json["error"]


def test_a_limit_given_to_resume_replaces_that_of_an_abandoned_run(cogway, stage):
    driver = cogway.start_run(chain(endless), "--timeout", "1h")
    trainer = stage.await_start("train")
    crash(driver)
    resumed = cogway.start("resume", "last", "--timeout", "0.2s", "--json")
    await_exit(trainer)
    assert "time limit" in resumed.wait(1).json["error"]


@pytest.mark.parametrize("option", ["--timeout", "--step-timeout", "--grace"])
def test_a_limit_that_is_no_duration_is_refused(cogway, stage, option):
    [error] = cogway.run(chain(endless), option, "soon", status=2).errors
    assert "'soon' is not a duration" in error["message"]


FAILURES = {
    "plain": ("exit 3", "exit status 3"),
    "highest": ("exit 255", "exit status 255"),
    "segfault": ("ulimit -c 0; kill -SEGV $$", "killed by signal SIGSEGV"),
    "nested": ("ulimit -c 0; sh -c 'kill -ABRT $$'; exit", "killed by signal SIGABRT"),
    "memory": (f"{sys.executable} -c 'bytearray(1 << 60)'", "out of memory"),
    "gpu": ("echo 'torch.OutOfMemoryError: CUDA out of memory.'; exit 1", "out of GPU memory"),
    "disk": ("head -c 10 /dev/zero >/dev/full", "out of disk space"),
}


def test_each_failure_is_named_as_what_it_is(cogway, stage):
    @dsl.pipeline
    def failures():
        for name, (script, _) in FAILURES.items():
            step(name, script)()

    result = cogway.run(failures, status=1)
    for name, (_, diagnosis) in FAILURES.items():
        assert result.step(name)["detail"].startswith(diagnosis)
        assert diagnosis in result.stderr


def test_a_signal_uses_up_a_retry(cogway, stage):
    result = cogway.run(chain(with_retries(step("train", "kill -KILL $$"), 1)), status=1)
    assert "SIGKILL" in result.step("train")["detail"]
    assert history(cogway, "train") == ["failed", "failed"]

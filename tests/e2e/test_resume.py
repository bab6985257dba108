"""What `resume` keeps of a run, and what it does again."""

from pathlib import Path

import pytest
from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath
from stage import chain, crash, history, is_alive, step, with_retries

BROKEN = "is_mended || exit 3"


def training(prepare='echo rows >"$data"', train=BROKEN):
    """Caching is off, so whatever is kept is kept by the resume."""
    preparer = step("prepare", prepare, data=Output[Dataset])
    trainer = step(
        "train",
        train + '; echo "$(cat "$data") at $rate" >"$text"',
        data=Input[Dataset],
        rate=int,
        text=OutputPath(str),
    )

    @dsl.pipeline(name="training")
    def pipeline(rate: int = 1) -> str:
        step("aside")().set_caching_options(False)
        data = preparer().set_caching_options(False).output
        trained = trainer(data=data, rate=rate).set_caching_options(False)
        step("report")().after(trained).set_caching_options(False)
        return trained.output

    return pipeline


def resume(cogway, *arguments, **options):
    return cogway("resume", "last", *arguments, "--json", **options)


def test_a_failed_run_goes_on_from_its_failed_step(cogway, stage):
    failed = cogway.run(training(), status=1)
    assert failed.states == {
        "aside": "SUCCEEDED",
        "prepare": "SUCCEEDED",
        "train": "FAILED",
        "report": "SKIPPED",
    }
    assert f"cogway resume {failed.run_id[:8]}" in failed.stderr

    stage.mend()
    resumed = resume(cogway)
    assert (resumed.run_id, resumed.outputs) == (failed.run_id, {"Output": "rows at 1\n"})
    assert resumed.json["error"] is None
    assert stage.starts == {"aside": 1, "prepare": 1, "train": 2, "report": 1}


def test_only_the_failed_iterations_of_a_loop_run_again(cogway, stage):
    work = step("work", f'[ "$item" != 2 ] || {BROKEN}', item=int)

    @dsl.pipeline
    def sweep():
        with dsl.ParallelFor([1, 2, 3]) as item:
            work(item=item)

    cogway.run(sweep, "--no-cache", status=1)
    stage.mend()
    resume(cogway)
    assert stage.starts == {"work1": 1, "work2": 2, "work3": 1}


def test_an_exit_handler_hears_of_the_resumed_outcome(cogway, stage):
    notify = step("notify", 'note status "$status"', status=dsl.PipelineTaskFinalStatus)

    @dsl.pipeline
    def guarded():
        with dsl.ExitHandler(notify()):
            step("train", BROKEN)()

    cogway.run(guarded, status=1)
    stage.mend()
    resume(cogway)
    first, second = stage.notes("notify", "status")
    assert "FAILED" in first
    assert "SUCCEEDED" in second


def test_a_run_that_succeeded_is_left_alone(cogway, stage):
    stage.mend()
    first = cogway.run(training())
    assert resume(cogway).json == first.json
    assert set(stage.starts.values()) == {1}


def test_a_failed_step_gets_its_retries_anew(cogway, stage):
    cogway.run(chain(with_retries(step("train", "exit 1"), 1)), status=1)
    resume(cogway, status=1)
    assert history(cogway, "train") == ["failed"] * 4


def test_an_abandoned_run_goes_on_to_the_failure_that_it_would_have_had(cogway, stage):
    @dsl.pipeline
    def pair():
        step("broken", "exit 1")()
        step("slow", "hold")()

    driver = cogway.start_run(pair, "-j", 1)
    stage.await_start("slow")
    crash(driver)
    stage.release("slow")
    assert resume(cogway, status=1).states == {"broken": "FAILED", "slow": "SUCCEEDED"}
    assert stage.starts == {"broken": 1, "slow": 1}


def test_a_run_needs_neither_its_file_nor_its_folder_nor_its_options_again(cogway, stage):
    cogway.write("cogway.yaml", "env: {FROM_FILE: one}")
    file = cogway.compile(chain(step("train", f"note sees $FROM_FILE $GIVEN $LATER; {BROKEN}")))
    cogway.run(file, "--env", "GIVEN=two", "--env", "LATER=old", status=1)
    file.unlink()
    stage.mend()
    resume(cogway, "--env", "LATER=new", cwd=cogway.config)
    assert stage.notes("train", "sees") == ["one two old", "one two new"]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("tampered\n")])
def test_a_finished_step_whose_output_is_damaged_runs_again(cogway, stage, damage):
    failed = cogway.run(training(), status=1)
    damage(Path(failed.step("prepare")["outputs"]["data"]["uri"]))
    stage.mend()
    assert resume(cogway).outputs == {"Output": "rows at 1\n"}
    assert stage.starts == {"aside": 1, "prepare": 2, "train": 2, "report": 1}


def test_a_run_that_succeeded_gets_back_an_output_that_was_deleted(cogway, stage):
    stage.mend()
    Path(cogway.run(training()).step("prepare")["outputs"]["data"]["uri"]).unlink()
    assert Path(resume(cogway).step("prepare")["outputs"]["data"]["uri"]).exists()
    assert stage.starts == {"aside": 1, "prepare": 2, "train": 1, "report": 1}


@pytest.mark.parametrize(("with_file", "preparations"), [(False, 1), (True, 2)])
def test_a_changed_mapped_folder_counts_only_when_a_file_is_given(
    cogway, stage, with_file, preparations
):
    cogway.write("code/version", "1")
    file = cogway.compile(
        chain(step("prepare", "cat version"), step("train", '[ "$(cat version)" = 2 ]'))
    )
    cogway.run(file, "--image", "alpine=host:code", status=1)
    cogway.write("code/version", "2")
    resume(cogway, *[file] * with_file)
    assert stage.starts == {"prepare": preparations, "train": 2}


def test_a_fixed_file_keeps_the_steps_that_still_hold(cogway, stage):
    cogway.run(training(), "-p", "rate=5", status=1)
    fixed = cogway.compile(training(train="true"), "fixed.yaml")
    assert resume(cogway, fixed).outputs == {"Output": "rows at 5\n"}
    assert stage.starts == {"aside": 1, "prepare": 1, "train": 2, "report": 1}


def test_a_changed_step_runs_again_with_all_that_depends_on_it(cogway, stage):
    stage.mend()
    cogway.run(training())
    changed = cogway.compile(training(prepare='echo columns >"$data"'))
    assert resume(cogway, changed).outputs == {"Output": "columns at 1\n"}
    assert stage.starts == {"aside": 1, "prepare": 2, "train": 2, "report": 2}


def test_a_changed_step_that_writes_the_same_bytes_spares_its_dependants(cogway, stage):
    stage.mend()
    cogway.run(training())
    resume(cogway, cogway.compile(training(prepare='printf "rows\\n" >"$data"')))
    assert stage.starts == {"aside": 1, "prepare": 2, "train": 1, "report": 1}


def test_a_new_parameter_redoes_only_the_steps_that_it_reaches(cogway, stage):
    stage.mend()
    cogway.run(training())
    assert resume(cogway, "-p", "rate=2").outputs == {"Output": "rows at 2\n"}
    assert stage.starts == {"aside": 1, "prepare": 1, "train": 2, "report": 2}


def test_a_bad_file_leaves_the_run_as_it_was(cogway, stage):
    failed = cogway.run(training(), status=1)
    [error] = resume(cogway, cogway.write("bad.yaml", "root: ["), status=2).errors
    assert "bad.yaml" in error["message"]
    assert cogway.show().json == failed.json
    stage.mend()
    assert resume(cogway).outputs == {"Output": "rows at 1\n"}


def test_a_running_step_that_has_not_changed_is_adopted_by_the_new_file(cogway, stage):
    train = step("train", "hold")
    driver = cogway.start_run(chain(train, step("report", "exit 1")))
    stage.await_start("train")
    crash(driver)
    stage.release("train")
    resume(cogway, cogway.compile(chain(train, step("report"))))
    assert stage.starts == {"train": 1, "report": 1}


def test_a_running_step_that_has_changed_is_stopped_before_its_new_form_starts(cogway, stage):
    driver = cogway.start_run(chain(step("train", "hold", on_sigterm="note saved; exit")))
    stage.await_start("train")
    crash(driver)
    result = resume(cogway, cogway.compile(chain(step("train", "note new"))))
    assert "train has changed" in result.stderr
    assert [word for _, word, _ in stage.ledger] == ["start", "saved", "start", "new"]


def test_a_running_step_that_the_new_file_lacks_is_stopped(cogway, stage):
    driver = cogway.start_run(chain(step("old", "hold")))
    old = stage.await_start("old")
    crash(driver)
    assert resume(cogway, cogway.compile(chain(step("new")))).states == {"new": "SUCCEEDED"}
    assert not is_alive(old)

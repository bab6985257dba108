"""A state directory can be moved or copied, and may have any name."""

import contextlib
import sqlite3
import subprocess
from pathlib import Path

import pytest
from harness import shell
from kfp import dsl
from kfp.dsl import Dataset, Input, Model, Output, OutputPath
from sky import task
from stage import await_exit, crash, history, is_alive, launcher_above, step

prepare = step("prepare", 'echo prepared; echo rows >"$data"', data=Output[Dataset])
train = step(
    "train",
    'hold; mkdir "$model"; ln -s "$data" "$model/weights"',
    data=Input[Dataset],
    model=Output[Model],
)
evaluate = step(
    "evaluate",
    'is_mended && cat "$model/weights" >"$text"',
    model=Input[Model],
    text=OutputPath(str),
)


@dsl.pipeline
def training() -> str:
    return evaluate(model=train(data=prepare().output).output).output


def use_state_directory(cogway, directory):
    cogway.home = directory
    cogway.env["COGWAY_HOME"] = str(directory)


def relocate(cogway, command, name="new"):
    """Returns the previous state directory."""
    previous = cogway.home
    subprocess.run([*command.split(), previous, cogway.root / name], check=True)
    use_state_directory(cogway, cogway.root / name)
    return previous


def read_model(cogway):
    uri = cogway("model", "show", "best@1", "--json").json["uri"]
    weights = Path(uri, "weights").resolve()
    assert weights.is_relative_to(cogway.home)
    return weights.read_text()


def list_files(directory):
    return {path: path.lstat().st_mtime_ns for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("command", "name"), [("mv", "new"), ("cp -a", "home 2"), ("cp -r", 'a"b\\c')]
)
def test_runs_models_the_cache_and_resume_work_afterwards(cogway, stage, command, name):
    stage.release("train")
    cogway.run(training, status=1)
    cogway("model", "register", "best", "--run", "last", "--step", "train")
    original = relocate(cogway, command, name)
    original_files = list_files(original)

    assert f"was at {original}" in cogway("runs").stderr
    assert cogway("runs").stderr == ""
    assert read_model(cogway) == "rows\n"
    assert cogway.logs("prepare") == "prepared\n"
    stage.mend()
    assert cogway("resume", "last", "--json").outputs == {"Output": "rows\n"}
    assert cogway.run(training).executed == set()
    assert stage.starts == {"prepare": 1, "train": 1, "evaluate": 2}

    cogway("model", "delete", "best")
    cogway("gc", "--older-than", "0s")
    assert list((cogway.home / "artifacts").iterdir()) == []
    assert list_files(original) == original_files


@pytest.mark.parametrize("directory", ["$directory", "/kfp-workspace"])
def test_resume_does_not_repeat_a_step_that_wrote_to_the_workspace(cogway, stage, directory):
    append = step("append", f'echo row >>"{directory}/rows"', directory=str)
    read = step("read", 'is_mended && note rows $(cat "$directory/rows")', directory=str)

    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=dsl.WorkspaceConfig(size="1Gi")))
    def appending():
        workspace = dsl.WORKSPACE_PATH_PLACEHOLDER
        read(directory=workspace).after(append(directory=workspace))

    cogway.run(appending, status=1)
    relocate(cogway, "mv")
    stage.mend()
    cogway("resume", "last")
    assert stage.notes("read", "rows") == ["row"]


def test_state_that_was_moved_before_it_stored_its_location(cogway, stage):
    stage.release("train")
    cogway.run(training, status=1)
    cogway("model", "register", "best", "--run", "last", "--step", "train")
    with contextlib.closing(sqlite3.connect(cogway.home / "state.db")) as database, database:
        assert database.execute("DELETE FROM catalog WHERE kind = 'location'").rowcount == 1
    relocate(cogway, "mv")
    assert read_model(cogway) == "rows\n"


def test_a_link_at_the_previous_path_is_not_needed(cogway, stage):
    stage.release("train")
    cogway.run(training, status=1)
    cogway("model", "register", "best", "--run", "last", "--step", "train")
    previous = relocate(cogway, "mv")
    previous.symlink_to(cogway.home)
    cogway("runs")
    previous.unlink()
    assert read_model(cogway) == "rows\n"


def test_a_copy_deletes_nothing_from_an_artifacts_directory_that_it_shares(cogway, stage):
    cogway.home.mkdir()
    (cogway.root / "disk").mkdir()
    (cogway.home / "artifacts").symlink_to(cogway.root / "disk")
    data = Path(cogway.run(prepare).outputs["data"]["uri"])
    original = relocate(cogway, "cp -a")
    cogway("gc", "--older-than", "0s")
    assert data.read_text() == "rows\n"
    use_state_directory(cogway, original)
    cogway("gc", "--older-than", "0s")
    assert not data.exists()


def test_a_copy_of_a_live_run_leaves_the_originals_step_alone(cogway, stage):
    stage.mend()
    driver = cogway.start_run(training)
    pid = stage.await_start("train")
    original = relocate(cogway, "cp -a")
    resumed = cogway.start("resume", "last", "--json")
    stage.await_start("train", 2)
    assert is_alive(pid)
    stage.release("train")
    assert resumed.wait().outputs == driver.wait().outputs == {"Output": "rows\n"}
    use_state_directory(cogway, original)
    assert history(cogway, "train") == ["succeeded"]


def test_a_step_that_ended_without_its_driver_is_collected_after_a_move(cogway, stage):
    stage.mend()
    driver = cogway.start_run(training)
    launcher = launcher_above(stage.await_start("train"))
    crash(driver)
    stage.release("train")
    await_exit(launcher)
    relocate(cogway, "mv")
    assert cogway("resume", "last", "--json").outputs == {"Output": "rows\n"}
    assert stage.starts["train"] == 1


# pip is a script whose first line names the environment's interpreter.
locate_pip = shell(
    "locate", 'python3 -c pass && pip --version >"$out"', "python:3", out=OutputPath(str)
)


def test_a_python_environment_moves_along(cogway):
    cogway.run(locate_pip)
    for name in ("with space", "plain"):
        relocate(cogway, "mv", name)
        assert cogway.run(locate_pip).executed == set()
        result = cogway.run(locate_pip, "--no-cache")
        assert f"from {cogway.home}/environments/" in result.outputs["out"]
        assert "building" not in result.stderr


def test_a_colon_in_the_path_does_not_hide_the_python_environment(cogway, sky):
    use_state_directory(cogway, cogway.root / "10:00")

    @dsl.component(base_image="python:3")
    def get_prefix() -> str:
        import os
        import sys

        return os.path.realpath(sys.prefix)

    environments = str(cogway.home / "environments")
    assert cogway.run(get_prefix).outputs["Output"].startswith(environments)
    sky.run(task("train", 'set -e; sudo pip --version; note pip $(realpath "$(type -P pip)")'))
    assert sky.notes("train", "pip")[0].startswith(environments)

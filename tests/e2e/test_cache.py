"""What is reused, what is not, and what `why` says about it."""

import os
import shutil
from pathlib import Path

import pytest
from harness import shell
from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath

flip = shell("flip", 'od -An -N8 -tx8 /dev/urandom >"$out"', out=OutputPath(str))
load = shell("load", 'cat "$data" >"$out"', data=Input[Dataset], out=OutputPath(str))
nothing = shell("nothing", "true")


def training(prepare='echo rows >"$data"', train='{ cat "$data"; echo $epochs; } >"$model"'):
    """prepare -> train -> load, beside a step that has nothing to do with them."""
    prepare_step = shell("prepare", prepare, data=Output[Dataset])
    train_step = shell("train", train, data=Input[Dataset], epochs=int, model=Output[Dataset])

    @dsl.pipeline
    def training(epochs: int = 1) -> str:
        flip()
        return load(data=train_step(data=prepare_step().output, epochs=epochs).output).output

    return training


def why(cogway, step):
    return cogway("why", "last", step, "--json").json


def changed_parts(cogway, step):
    return {change["part"] for change in why(cogway, step)["changes"]}


def test_a_second_run_comes_from_the_cache(cogway):
    first, second = cogway.run(training()), cogway.run(training())
    assert first.executed == {"prepare", "train", "load", "flip"}
    assert second.executed == set()
    assert second.outputs == first.outputs == {"Output": "rows\n1\n"}
    assert second.step("flip")["outputs"] == first.step("flip")["outputs"]

    cogway.run(training())
    answer = why(cogway, "train")
    assert (answer["cached"], answer["compared_with"], answer["changes"]) == (
        True,
        first.run_id,
        [],
    )
    assert "no earlier run" in cogway("why", first.run_id, "train").stdout


def test_a_new_parameter_value_reruns_only_what_it_reaches(cogway):
    first = cogway.run(training())
    second = cogway.run(training(), "-p", "epochs=2")
    assert (second.executed, second.outputs) == ({"train", "load"}, {"Output": "rows\n2\n"})

    answer = why(cogway, "train")
    assert (answer["cached"], answer["compared_with"]) == (False, first.run_id)
    [change] = [change for change in answer["changes"] if change["part"] == "parameter epochs"]
    assert (change["before"], change["after"]) == ("1", "2")
    assert "the parameter epochs changed: 1 -> 2" in cogway("why", "last", "train").stdout
    assert changed_parts(cogway, "load") == {"input data"}
    assert cogway.run(training()).executed == set()


def test_why_does_not_blame_the_command_when_only_a_parameter_changed(cogway):
    cogway.run(training())
    cogway.run(training(), "-p", "epochs=2")
    assert changed_parts(cogway, "train") == {"parameter epochs"}


def test_an_edited_step_reruns_with_what_depends_on_it(cogway):
    cogway.run(training())
    result = cogway.run(training(train='echo better >"$model"'))
    assert (result.executed, result.outputs) == ({"train", "load"}, {"Output": "better\n"})
    assert changed_parts(cogway, "train") == {"command"}


def test_a_step_that_reran_and_wrote_the_same_bytes_reruns_nothing_else(cogway):
    cogway.run(training())
    assert cogway.run(training(prepare='printf "rows\\n" >"$data"')).executed == {"prepare"}


def test_a_result_serves_another_pipeline_under_another_name(cogway):
    @dsl.pipeline
    def other() -> str:
        return flip().set_display_name("Toss").output

    assert cogway.run(flip).outputs["out"] == cogway.run(other).outputs["Output"]


def test_equal_steps_of_one_run_are_separate_draws_and_stay_so(cogway):
    @dsl.pipeline
    def tosses() -> list[str]:
        with dsl.ParallelFor([1, 2, 3], parallelism=1):
            task = flip()
        return dsl.Collected(task.output)

    first = cogway.run(tosses).outputs["Output"]
    assert len(set(first)) == 3
    assert cogway.run(tosses).outputs["Output"] == first


def test_equal_steps_do_not_all_take_one_earlier_draw(cogway):
    @dsl.pipeline
    def tosses(items: list) -> list[str]:
        with dsl.ParallelFor(items):
            task = flip()
        return dsl.Collected(task.output)

    cogway.run(tosses, "-p", "items=[1]")
    assert len(set(cogway.run(tosses, "-p", "items=[1, 2, 3]").outputs["Output"])) == 3


def test_a_wider_sweep_runs_only_the_new_items(cogway):
    square = shell("square", 'echo $((n * n)) >"$out"', n=int, out=OutputPath(int))

    @dsl.pipeline
    def sweep(items: list[int]) -> list[int]:
        with dsl.ParallelFor(items) as n:
            task = square(n=n)
        return dsl.Collected(task.output)

    cogway.run(sweep, "-p", "items=[2, 3]")
    result = cogway.run(sweep, "-p", "items=[3, 4, 2]")
    assert (result.executed, result.outputs) == ({"for-loop-1[1]/square"}, {"Output": [9, 16, 4]})


def test_variables_are_in_the_key(cogway):
    def with_mode(mode):
        @dsl.pipeline
        def modes():
            nothing().set_env_variable("MODE", mode)

        return modes

    cogway.run(with_mode("a"))
    assert cogway.run(with_mode("b")).executed == {"nothing"}
    assert changed_parts(cogway, "nothing") == {"variable MODE"}
    assert cogway.run(with_mode("b"), "--env", "SEED=1").executed == {"nothing"}
    assert cogway.run(with_mode("b"), "--env", "SEED", env={"SEED": 2}).executed == {"nothing"}
    assert changed_parts(cogway, "nothing") == {"variable SEED"}
    assert cogway.run(with_mode("b"), "--env", "SEED", env={"SEED": 1}).executed == set()


def test_an_imported_file_counts_by_its_content(cogway):
    @dsl.pipeline
    def imports(path: str = "rows.csv") -> str:
        return load(data=dsl.importer(path, Dataset, reimport=False).output).output

    file = cogway.write("rows.csv", "old")
    cogway.run(imports)

    before = file.stat()
    file.write_text("new")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cogway.run(imports).outputs == {"Output": "new"}
    assert changed_parts(cogway, "load") == {"content of data"}

    file.touch()
    assert cogway.run(imports).step("load")["cached"]
    cogway.write("moved.csv", "new")
    assert cogway.run(imports, "-p", "path=moved.csv").step("load")["cached"]


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "sub/a").write_text("2"),
        lambda folder: (folder / "sub/a").rename(folder / "sub/b"),
        lambda folder: (folder / "sub/a").chmod(0o755),
        lambda folder: (folder / ".hidden").touch(),
        lambda folder: (folder / "link").resolve().write_text("2"),
    ],
    ids=["bytes", "name", "executable bit", "new file", "target of a link"],
)
def test_any_change_in_an_input_folder_is_seen(cogway, change):
    look = shell("look", "true", data=Input[Dataset])
    cogway.write("data/sub/a", "1")
    (cogway.folder / "data/link").symlink_to(cogway.write("outside", "1"))
    cogway.run(look, "-p", "data=data")
    assert cogway.run(look, "-p", "data=data").executed == set()
    change(cogway.folder / "data")
    assert cogway.run(look, "-p", "data=data").executed == {"look"}


def test_an_inputs_metadata_is_in_the_key(cogway):
    cogway.write("a", "1")
    cogway.run(load, "-p", "data={uri: a, metadata: {split: train}}")
    assert cogway.run(load, "-p", "data={uri: a, metadata: {split: test}}").executed == {"load"}


def test_a_result_that_names_its_inputs_path_is_not_reused_at_another(cogway):
    name = shell("name", 'printf %s "$data" >"$out"', data=Input[Dataset], out=OutputPath(str))
    for file in (cogway.write("a", "same"), cogway.write("b", "same")):
        assert cogway.run(name, "-p", f"data={file}").outputs == {"out": str(file)}


def test_an_input_that_cannot_be_seen_is_never_cached(cogway):
    look = shell("look", "true", data=Input[Dataset])
    for _ in range(2):
        assert cogway.run(look, "-p", "data=gs://nowhere/data").executed == {"look"}
    assert "gs://nowhere/data cannot be seen" in why(cogway, "look")["reason"]


@pytest.mark.parametrize("is_nested", [False, True], ids=["step", "sub-pipeline"])
def test_a_step_reruns_when_one_that_it_only_follows_has(cogway, is_nested):
    put = shell("put", 'echo $n >"$file"', n=int, file=str)
    get = shell("get", 'cat "$file" >"$out"', file=str, out=OutputPath(int))

    @dsl.pipeline
    def writer(n: int, file: str):
        put(n=n, file=file)

    @dsl.pipeline
    def reader(file: str) -> int:
        return get(file=file).output

    @dsl.pipeline
    def side_channel(n: int, file: str) -> int:
        first, second = (writer, reader) if is_nested else (put, get)
        return second(file=file).after(first(n=n, file=file)).output

    def run(n):
        return cogway.run(side_channel, "-p", f"n={n}", "-p", f"file={cogway.folder}/bucket")

    run(1)
    assert run(1).executed == set()
    assert run(2).outputs == {"Output": 2}
    assert changed_parts(cogway, "get") == {"after"}


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda file: file.write_text("ROWS\n")], ids=["gone", "altered"]
)
def test_a_damaged_output_is_a_miss(cogway, damage):
    damage(Path(cogway.run(training()).step("prepare")["outputs"]["data"]["uri"]))
    result = cogway.run(training())
    assert result.executed == {"prepare"}
    assert Path(result.step("prepare")["outputs"]["data"]["uri"]).read_text() == "rows\n"
    assert "'data' was gone or altered" in why(cogway, "prepare")["reason"]


def test_an_output_restored_from_a_backup_is_still_a_hit(cogway):
    file = Path(cogway.run(training()).step("prepare")["outputs"]["data"]["uri"])
    shutil.copy(file, cogway.folder / "backup")
    (cogway.folder / "backup").replace(file)
    assert cogway.run(training()).executed == set()


def test_a_failure_is_not_cached_but_what_came_before_it_is(cogway):
    broken = training(train="exit 1")
    cogway.run(broken, status=1)
    assert cogway.run(broken, status=1).executed == {"train"}
    assert "had not succeeded" in why(cogway, "train")["reason"]
    assert "did not run" in why(cogway, "load")["reason"]


def test_no_cache_reruns_everything_and_its_results_serve_later_runs(cogway):
    first, fresh = cogway.run(flip), cogway.run(flip, "--no-cache")
    assert fresh.outputs != first.outputs
    assert "--no-cache" in why(cogway, "flip")["reason"]
    assert cogway.run(flip).outputs == fresh.outputs


def test_the_pipeline_can_turn_caching_off(cogway):
    @dsl.pipeline
    def partly():
        flip().set_caching_options(False)
        nothing()

    cogway.run(partly)
    assert cogway.run(partly).executed == {"flip"}
    assert "turns caching off" in why(cogway, "flip")["reason"]


def test_a_custom_key_replaces_the_rest(cogway):
    echo = shell("echo", 'printf %s "$text" >"$out"', text=str, out=OutputPath(str))

    def run(key, text):
        @dsl.pipeline
        def keyed() -> str:
            return echo(text=text).set_caching_options(True, cache_key=key).output

        return cogway.run(keyed).outputs["Output"]

    assert [run("v1", "a"), run("v1", "b"), run("v2", "b")] == ["a", "a", "b"]
    assert changed_parts(cogway, "echo") == {"custom cache key"}


def test_a_step_that_is_told_the_runs_id_is_not_reused(cogway):
    echo = shell("echo", 'printf %s "$text" >"$out"', text=str, out=OutputPath(str))

    @dsl.pipeline
    def tagged() -> str:
        return echo(text=dsl.PIPELINE_JOB_ID_PLACEHOLDER).output

    for _ in range(2):
        result = cogway.run(tagged)
        assert result.outputs == {"Output": result.run_id}


def test_a_mapped_folder_counts_by_its_content(cogway):
    train = shell("train", 'sh train.sh >"$out"', image="team/trainer:1", out=OutputPath(str))

    def run():
        return cogway.run(train, "--image", "team/trainer=host:code")

    cogway.write("code/train.sh", "echo one")
    run()
    for ignored in (".git/HEAD", "__pycache__/train.pyc", "train.egg-info/PKG-INFO"):
        cogway.write(f"code/{ignored}", "noise")
    assert run().executed == set()
    cogway.write("code/train.sh", "echo two")
    assert run().outputs == {"out": "two\n"}
    assert "code/train.sh, which it read, has changed" in why(cogway, "train")["reason"]


def test_why_names_the_member_of_a_long_value_that_changed(cogway):
    train = shell("train", "true", settings=dict)
    for rate in (1, 2):
        settings = f"settings={{notes: {'x' * 100}, layers: [{{rate: {rate}}}]}}"
        cogway.run(train, "-p", settings)
    said = cogway("why", "last", "train").stdout
    assert "at /layers/0/rate: 1 -> 2\n" in said


def test_a_result_is_not_kept_if_its_mapped_folder_changed_meanwhile(cogway):
    scribble = shell("scribble", "touch scribbled")
    (cogway.folder / "code").mkdir()
    cogway.run(scribble, "--image", "alpine=host:code")
    (cogway.folder / "code/scribbled").unlink()
    assert cogway.run(scribble, "--image", "alpine=host:code").executed == {"scribble"}


@pytest.mark.parametrize("interpreter", [[], ["sh"]], ids=["program", "script"])
def test_a_host_commands_own_file_is_in_the_key(cogway, interpreter):
    script = cogway.folder / "train.sh"

    @dsl.container_component
    def train(out: OutputPath(str)):
        return dsl.ContainerSpec("alpine", [*interpreter, str(script)], [out])

    for word in ("one", "two"):
        cogway.write("train.sh", f'#!/bin/sh\nprintf {word} >"$1"').chmod(0o755)
        assert cogway.run(train).outputs == {"out": word}
    assert cogway.run(train).executed == set()


def test_check_foresees_what_is_cached(cogway):
    cogway.run(training())
    steps = cogway.check(training(), "-p", "epochs=2").steps
    assert not steps.pop("load")["cached"]
    assert {path: (step["forecast"], step["cached"]) for path, step in steps.items()} == {
        "flip": ("cached", True),
        "prepare": ("cached", True),
        "train": ("runs", False),
    }

"""A checkpoint belongs to a step's code, parameters, variables and loop item."""

import pytest
from harness import shell
from kfp import dsl
from kfp.dsl import OutputPath

TRAIN = """
saved=$COGWAY_CHECKPOINT_DIR/saved
origin=resumed
[ -e "$saved" ] || { origin=fresh; echo "$rate $(cat code/model) $SEED" >"$saved"; }
[ -e fixed ] && echo $origin $(cat "$saved") >"$out"
"""
train = shell("train", TRAIN, image="project", rate=str, out=OutputPath(str))
OPTIONS = ("--image", "project=host:.", "--env", "SEED=1")


def fail_then_fix(cogway, pipeline, *arguments):
    cogway.write("code/model", "small")
    cogway.run(pipeline, *OPTIONS, *arguments, status=1)
    cogway.write("fixed", "")


def resume(cogway, *arguments, status=0):
    return cogway("resume", "last", "--json", *arguments, status=status)


def test_unchanged_step_continues_despite_unrelated_files(cogway):
    fail_then_fix(cogway, train, "-p", "rate=a")
    cogway.write("code/unused.py", "")
    assert resume(cogway).outputs == {"out": "resumed a small 1\n"}
    assert cogway.run(train, *OPTIONS, "-p", "rate=a").executed == set()
    # Only the first attempt read it.
    cogway.write("code/model", "large")
    assert cogway.run(train, *OPTIONS, "-p", "rate=a").outputs == {"out": "fresh a large 1\n"}


@pytest.mark.parametrize(
    ("arguments", "model", "expected"),
    [
        (["-p", "rate=b"], "small", "b small 1"),
        (["--env", "SEED=2"], "small", "a small 2"),
        ([], "large", "a large 1"),
    ],
    ids=["parameter", "variable", "code"],
)
@pytest.mark.parametrize("keeps", [False, True], ids=["default", "keep"])
def test_changed_step_starts_empty_unless_told_otherwise(cogway, arguments, model, expected, keeps):
    fail_then_fix(cogway, train, "-p", "rate=a")
    cogway.write("code/model", model)
    result = resume(cogway, *arguments, *["--keep-checkpoint"] * keeps)
    assert result.outputs == {"out": "resumed a small 1\n" if keeps else f"fresh {expected}\n"}
    assert ("--keep-checkpoint" in result.stderr) != keeps
    assert ("other code" in cogway("why", "last", "train").stdout) == keeps


def test_old_checkpoint_is_still_there_after_a_fresh_start(cogway):
    cogway.write("code/model", "small")
    cogway.run(train, *OPTIONS, "-p", "rate=a", status=1)
    resume(cogway, "-p", "rate=b", status=1)
    cogway.write("fixed", "")
    assert resume(cogway, "--keep-checkpoint").outputs == {"out": "resumed a small 1\n"}


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ("[b, c]", ["resumed b", "fresh c"]),
        ("[b, a]", ["resumed b", "resumed a"]),
        ("[b, b]", ["resumed b", "fresh b"]),
    ],
)
def test_checkpoint_follows_its_loop_item(cogway, rates, expected):
    @dsl.pipeline
    def sweep(rates: list[str]) -> list[str]:
        with dsl.ParallelFor(rates) as rate:
            task = train(rate=rate)
        return dsl.Collected(task.output)

    fail_then_fix(cogway, sweep, "-p", "rates=[a, b]")
    outputs = resume(cogway, "-p", f"rates={rates}").outputs["Output"]
    assert outputs == [f"{each} small 1\n" for each in expected]


def test_changed_skypilot_task_gets_a_new_id_and_a_finished_one_keeps_its_own(cogway):
    def write_tasks(last_command):
        first = "name: a\nrun: echo $SKYPILOT_TASK_ID"
        last = f"name: b\nrun: echo $SKYPILOT_TASK_IDS $SKYPILOT_TASK_ID; {last_command}"
        return cogway.write("tasks.yaml", f"name: tasks\n---\n{first}\n---\n{last}")

    cogway.run(write_tasks("exit 1"), status=1)
    old_ids = cogway.logs("b").split()[-3:]
    resume(cogway, status=1)
    assert cogway.logs("b").split()[-3:] == old_ids
    resume(cogway, write_tasks("true"))
    first_id, listed_id, own_id = cogway.logs("b").split()[-3:]
    assert first_id == old_ids[0] == cogway.logs("a").split()[-1]
    assert listed_id == own_id != old_ids[2]


@pytest.mark.parametrize(("name", "expected"), [("out.log", "resumed"), ("train.sh", "fresh")])
def test_unobserved_task_starts_empty_only_after_an_edit_of_code(cogway, name, expected):
    script = (
        "cd $COGWAY_CHECKPOINT_DIR; [ -e saved ] && echo resumed || echo fresh; touch saved; exit 1"
    )
    cogway.write("code/train.sh", script)
    cogway.run(cogway.write("task.yaml", "name: t\nworkdir: code\nrun: sh train.sh"), status=1)
    cogway.write(f"code/{name}", script + "\n")
    for origin in (expected, "resumed"):
        resume(cogway, status=1)
        assert cogway.logs("t").split()[-1] == origin

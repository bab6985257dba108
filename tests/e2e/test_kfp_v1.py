"""KFP v1 packages: control flow, data, caching and recovery."""

import json
import tarfile
import time
import zipfile
from itertools import pairwise

import pytest
from stage import crash, history
from workflows import KFP, dag, given, op, result, task, workflow


def annotated(**annotations):
    return {"annotations": {KFP + key: value for key, value in annotations.items()}}


def test_values_are_text_and_lose_one_newline(cogway, stage):
    facts = "{{workflow.uid}} {{workflow.name}} {{workflow.parameters.rate}} {{ not ours }}"
    file = workflow(
        cogway,
        op("make", r'printf "%s\n\n" "$rate" >/tmp/outputs/out/data', ["rate"], ["out"]),
        op("show", f'printf "[%s] {facts}" "$text"', ["text"]),
        dag(
            "main",
            task("make", {"rate": given("rate")}),
            task("show", {"text": "lr=" + result("make", "out")}, ["make"]),
            takes=["rate"],
        ),
        parameters={"rate": "1"},
    )
    run_id = cogway.run(file, "-p", "rate=1.50e-3").run_id
    assert cogway.logs("show").startswith(f"[lr=1.50e-3\n] {run_id} main-")
    assert cogway.logs("show").rstrip().endswith(" 1.50e-3 {{ not ours }}")


def test_artifacts_arrive_at_fixed_paths_as_private_copies(cogway, stage):
    def reader(name, path):
        script = f"cat {path}/deep/file; echo spoiled >{path}/deep/file"
        return op(name, script, inputs={"artifacts": [{"name": "data", "path": path}]})

    source = {"artifacts": [{"name": "data", "from": "{{tasks.make.outputs.artifacts.data}}"}]}
    outputs = [
        {"name": "data", "path": "/cogway-made/data"},
        {"name": "extra", "path": "/cogway-made/extra", "optional": True},
    ]
    script = "mkdir -p /cogway-made/data/deep; echo rows >/cogway-made/data/deep/file"
    file = workflow(
        cogway,
        op("make", script, outputs={"artifacts": outputs}),
        reader("first", "/tmp/inputs/data/data"),
        reader("second", "/cogway-given/data"),
        dag(
            "main",
            task("make"),
            task("first", after=["make"], arguments=source),
            task("second", after=["make", "first"], arguments=source),
        ),
    )
    cogway.run(file)
    assert cogway.logs("first") == cogway.logs("second") == "rows\n"
    assert cogway.run(file).executed == set()


def test_an_output_that_is_not_written_fails_the_step(cogway, stage):
    failed = cogway.run(workflow(cogway, op("make", gives=["out"])), status=1)
    assert "was not written to /tmp/outputs/out/data" in failed.stderr


@pytest.mark.parametrize(
    ("value", "taken"),
    [("1", {"same", "small"}), ("1.0", {"other", "small"}), ("10", {"other"})],
)
def test_conditions_compare_as_text_or_numbers(cogway, stage, value, taken):
    x = given("x")
    conditions = {"same": f'"{x}" == "1"', "other": f'"{x}" != "1"', "small": f"{x} < 9"}
    tasks = [task(name, when=when) for name, when in conditions.items()]
    main = dag("main", *tasks, task("end", after=conditions), takes=["x"])
    file = workflow(cogway, *map(op, [*conditions, "end"]), main, parameters={"x": value})
    assert cogway.run(file).executed == taken | {"end"}


def test_the_output_of_a_skipped_task_is_explained(cogway, stage):
    main = dag(
        "main",
        task("flip"),
        task("make", after=["flip"], when=f'"{result("flip", "side")}" == "heads"'),
        task("show", {"text": result("make", "out")}, ["make"]),
    )
    flip = op("flip", "echo tails >/tmp/outputs/side/data", gives=["side"])
    file = workflow(cogway, flip, op("make", gives=["out"]), op("show", takes=["text"]), main)
    assert "make, which was skipped" in cogway.run(file, status=1).stderr


def test_loops_take_items_fields_and_lists_that_steps_make(cogway, stage):
    rows = [{"a": 1, "b": {"c": [given("x")]}}, {"a": "two", "b": None}]
    main = dag(
        "main",
        task("make"),
        task("show", {"item": "-{{item}}"}, ["make"], withParam=result("make", "list")),
        task("rows", {"item": "-{{item.a}}-{{item.b}}"}, template="show", withItems=rows),
        task("none", {"item": "{{item}}"}, template="show", withParam="[]"),
        task("end", after=["show", "rows", "none"]),
        takes=["x"],
    )
    make = op("make", """echo '[0.5, "b", true]' >/tmp/outputs/list/data""", gives=["list"])
    show = op("show", takes=["item"])
    cogway.run(workflow(cogway, make, show, op("end"), main, parameters={"x": "y"}))
    items = ["0.5", "b", "true", '1-{"c":["y"]}', "two-null"]
    assert set(stage.starts) == {"make", "end", *(f"show-{item}" for item in items)}


@pytest.mark.parametrize("place", ["body", "workflow"])
def test_parallelism_limits_the_iterations(cogway, stage, place):
    limit = {"parallelism": 2}
    file = workflow(
        cogway,
        op("work", "hold", ["item"]),
        dag(
            "body",
            task("work", {"item": given("i")}),
            takes=["i"],
            **limit if place == "body" else {},
        ),
        dag("main", task("body", {"i": "{{item}}"}, withItems=[0, 1, 2])),
        **limit if place == "workflow" else {},
    )
    driver = cogway.start_run(file)
    stage.await_start("work0")
    stage.await_start("work1")
    time.sleep(0.2)
    assert "work2" not in stage.starts
    stage.release("work1")
    stage.await_start("work2")
    stage.release_all()
    driver.wait()


def countdown(cogway, start, script=""):
    """Each round takes one off, and another follows while something is left."""
    left = result("less", "left")
    return workflow(
        cogway,
        op("less", f"{script}\necho $((item - 1)) >/tmp/outputs/left/data", ["item"], ["left"]),
        dag(
            "round",
            task("less", {"item": given("n")}),
            task("again", {"n": left}, ["less"], when=f"{left} > 0"),
            takes=["n"],
        ),
        dag("again", task("round", {"n": given("n")}), takes=["n"]),
        op("end"),
        dag("main", task("round", {"n": str(start)}), task("end", after=["round"])),
    )


def test_deep_recursion_keeps_its_paths_short(cogway, stage):
    done = cogway.run(countdown(cogway, 60))
    assert [name for name, _, _ in stage.ledger] == [f"less{n}" for n in range(60, 0, -1)] + ["end"]
    assert max(map(len, done.steps)) < 60


def test_a_killed_run_resumes_in_the_middle_of_a_recursion(cogway, stage):
    driver = cogway.start_run(countdown(cogway, 5, '[ "$item" != 2 ] || hold'))
    stage.await_start("less2")
    crash(driver)
    stage.release("less2")
    cogway("resume", "last")
    assert stage.starts == dict.fromkeys(["less5", "less4", "less3", "less2", "less1", "end"], 1)


def test_a_recursion_does_not_reuse_its_own_earlier_round(cogway, stage):
    flip = op("flip", 'grep -c start "$STAGE/ledger" >/tmp/outputs/n/data', gives=["n"])
    again = task("again", after=["flip"], template="main", when=f"{result('flip', 'n')} < 3")
    file = workflow(cogway, flip, dag("main", task("flip"), again))
    cogway.run(file)
    assert stage.starts == {"flip": 3}
    assert cogway.run(file).executed == set()


@pytest.mark.parametrize(
    ("work", "cleanup", "status", "told"),
    [
        ("true", "true", 0, "Succeeded"),
        ("false", "true", 1, "Failed"),
        ("true", "false", 1, "Succeeded"),
    ],
)
def test_the_exit_handler_runs_last_and_is_told_the_result(
    cogway, stage, work, cleanup, status, told
):
    env = [{"name": "FAILURES", "value": "{{workflow.failures}}"}]
    script = 'note told {{workflow.status}}; note failures "$FAILURES"; ' + cleanup
    templates = op("work", work), op("bye", script, main={"env": env}), dag("main", task("work"))
    cogway.run(workflow(cogway, *templates, onExit="bye"), status=status)
    assert stage.notes("bye", "told") == [told]
    failures = json.loads(stage.notes("bye", "failures")[0]) or []
    assert [failure["displayName"] for failure in failures] == ["work"] * (told == "Failed")


def test_retries_back_off_and_keep_the_run_id(cogway, stage):
    script = "note at $(date +%s.%N); note id {{workflow.uid}}; note pod {{pod.name}}; false"
    strategy = {"limit": 2, "backoff": {"duration": "0.1s", "factor": 3}}
    failed = cogway.run(workflow(cogway, op("work", script, retryStrategy=strategy)), status=1)
    first, second = (b - a for a, b in pairwise(map(float, stage.notes("work", "at"))))
    assert (first >= 0.1, second >= 0.3) == (True, True)
    assert set(stage.notes("work", "id")) == {failed.run_id}


@pytest.mark.parametrize(
    "strategy",
    [
        {"limit": "3", "retryPolicy": "OnError"},
        {"limit": 3, "backoff": {"duration": "1h", "maxDuration": "1m30s"}},
    ],
)
def test_retries_that_do_not_apply(cogway, stage, strategy):
    cogway.run(workflow(cogway, op("work", "false", retryStrategy=strategy)), status=1)
    assert history(cogway, "work") == ["failed"]


def test_the_number_of_retries_can_be_a_parameter(cogway, stage):
    work = op("work", "false", ["n"], retryStrategy={"limit": given("n")})
    main = dag("main", task("work", {"n": given("n")}), takes=["n"])
    file = workflow(cogway, work, main, parameters={"n": "2"})
    assert cogway.run(file, status=1).step("work")["attempts"] == 3
    assert "input 'n'" in cogway.run(file, "-p", "n=often", status=2).stderr


def test_deadlines_end_an_attempt_and_the_run(cogway, stage):
    templates = op("short", "hold", activeDeadlineSeconds=1), op("long", "hold")
    ended = cogway.run(workflow(cogway, *templates, activeDeadlineSeconds=2), status=1)
    assert ended.states == {"short": "FAILED", "long": "CANCELED"}


def test_staleness_and_the_label_limit_the_cache(cogway, stage):
    file = workflow(
        cogway,
        op("plain"),
        op("month", metadata=annotated(max_cache_staleness="P30D", task_display_name="A month")),
        op("instant", metadata=annotated(max_cache_staleness="PT0.01S")),
        op("never", metadata=annotated(max_cache_staleness="P0D")),
        op("off", metadata={"labels": {KFP + "enable_caching": "false"}}),
        op("unique", ": {{workflow.uid}}"),
    )
    assert cogway.run(file).step("month")["name"] == "A month"
    assert cogway.run(file).executed == {"instant", "never", "off", "unique"}


@pytest.mark.parametrize("name", ["package.tar.gz", "package.tgz", "package.zip"])
def test_archives(cogway, stage, name):
    file, other = workflow(cogway, op("work")), cogway.write("a.yaml", "other: thing")
    if name.endswith("zip"):
        with zipfile.ZipFile(cogway.folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(other, other.name)
            archive.write(file, file.name)
    else:
        with tarfile.open(cogway.folder / name, "w:gz") as archive:
            archive.add(other, other.name)
            archive.add(file, file.name)
    assert cogway.run(name).executed == {"work"}


FAULTS = {
    "template": ([dag("main", task("wrok"))], "no template 'wrok'. Did you mean 'work'"),
    "task": ([dag("main", task("work", after=["gone"]))], "no task 'gone'"),
    "cycle": ([dag("main", task("work", after=["work"]))], "form a cycle"),
    "input": ([op("a", takes=["x"])], "needs the input 'x'"),
    "variable": ([op("a", given("x"))], "no input parameter 'x'"),
    "item": ([op("a", takes=["x"]), dag("main", task("a", {"x": "{{item}}"}))], "{{item}}"),
    "status": ([op("a", "{{workflow.status}}")], "only has a value in the exit handler"),
    "when": ([dag("main", task("work", when="1 < 2 && 2 < 3"))], "not one comparison"),
    "number": ([dag("main", task("work", when="many < 2"))], "many"),
    "list": ([dag("main", task("work", withParam="1, 2"))], "the loop"),
    "field": ([op("a", retryStrategy={"limt": 1})], "Did you mean 'limit'"),
    "duration": ([op("a", metadata=annotated(max_cache_staleness="30d"))], "ISO 8601"),
    "script": ([{"name": "a", "script": {"source": "1"}}], "'script' templates are Argo's own"),
    "compatible": ([op("a", metadata=annotated(v2_component="true"))], "v2 compatible"),
    "endless": ([dag("main", task("again", template="main"))], "recurses more than"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_input_is_refused_with_its_place(cogway, fault):
    templates, words = FAULTS[fault]
    error = cogway.run(workflow(cogway, op("work"), *templates), status=2).errors[0]
    assert words in error["message"]
    assert (error["kind"], "pipeline.yaml" in error["message"]) == ("input", True)
    assert cogway.runs() == []


def test_faults_in_several_templates_are_reported_at_once(cogway):
    file = workflow(
        cogway, op("a", given("x")), op("b", retryStrategy={"limt": 1}), op("c", given("y"))
    )
    assert len(cogway.check(file, status=2).errors) == 3

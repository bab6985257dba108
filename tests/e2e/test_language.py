"""The KFP v2 language: values, placeholders and control flow."""

import json
import os
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Optional

import pytest
import yaml
from harness import shell, wait_until
from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath

pytestmark = pytest.mark.usefixtures("shared_environments")
python = dsl.component(base_image="python:3.11")

echo = shell("echo", 'printf %s "$text" >"$out"', text=str, out=OutputPath(str))
square = shell("square", 'echo $((n * n)) >"$out"', n=int, out=OutputPath(int))
save = shell("save", 'printf %s "$text" >"$data"', text=str, data=Output[Dataset])
load = shell("load", 'cat "$data" >"$out"', data=Input[Dataset], out=OutputPath(str))
fail = shell("fail", "exit 3", out=OutputPath(str))
nothing = shell("nothing", "true")


def printed_arguments(cogway, component, *options):
    cogway.run(component, *options)
    return cogway("logs", "last").stdout.splitlines()[1:]


def print_each(*arguments):
    return dsl.ContainerSpec("alpine", ["printf", "%s\n"], list(arguments))


def contents(artifacts):
    return [Path(artifact["uri"]).read_text() for artifact in artifacts]


def test_python_gets_and_returns_each_type(cogway):
    @python
    def make() -> NamedTuple(
        "Made", [("i", int), ("f", float), ("b", bool), ("s", str), ("xs", list), ("d", dict)]
    ):
        from collections import namedtuple

        made = namedtuple("Made", "i f b s xs d")
        return made(2**53, 1.0, False, "é \"'\n", [1, 2.5, None], {"deep": {"n": [3]}})

    @python
    def describe(i: int, f: float, b: bool, s: str, xs: list, d: dict) -> str:
        return repr([i, f, b, s, xs, d])

    @dsl.pipeline
    def types() -> str:
        return describe(**make().outputs).output

    expected = [2**53, 1.0, False, "é \"'\n", [1, 2.5, None], {"deep": {"n": [3]}}]
    assert cogway.run(types).outputs == {"Output": repr(expected)}


def test_an_unset_optional_input_leaves_the_inner_default(cogway):
    @python
    def describe(n: int = 7, m: Optional[int] = None, data: Input[Dataset] = None) -> str:  # noqa: UP045
        return repr([n, m, data])

    @dsl.pipeline
    def inner(n: Optional[int] = None) -> str:  # noqa: UP045
        return describe(n=n, m=n).output

    @dsl.pipeline
    def outer(n: Optional[int] = None) -> str:  # noqa: UP045
        return inner(n=n).output

    assert cogway.run(outer).outputs == {"Output": "[7, None, None]"}


def test_values_on_a_command_line(cogway):
    @dsl.container_component
    def show(i: int = 3, f: float = 0.5, b: bool = True, xs: list = [1, "a"], d: dict = {"k": 2}):  # noqa: B006
        return print_each(i, f, b, xs, d, f"--both={i},{b}")

    expected = ["3", "0.5", "true", '[1,"a"]', '{"k":2}', "--both=3,true"]
    assert printed_arguments(cogway, show) == expected


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (str, "kept \n", "kept \n"),
        (str, "", ""),
        (int, " -12\n", -12),
        (float, "1e-3\n", 0.001),
        (bool, "True\n", True),
        (bool, "f", False),
        (list, '[1, "a"]', [1, "a"]),
        (dict, '{"a": null}', {"a": None}),
    ],
)
def test_an_output_file_is_read_as_its_type(cogway, kind, text, value):
    write = shell("write", 'printf %s "$text" >"$out"', text=str, out=OutputPath(kind))
    assert cogway.run(write, "-p", f"text={text}").outputs == {"out": value}


@pytest.mark.parametrize(
    ("kind", "script", "cause"),
    [
        (str, "true", "was not written"),
        (int, 'echo 2.5 >"$out"', "2.5"),
        (float, 'echo NaN >"$out"', "NaN"),
        (list, 'echo {} >"$out"', "list"),
        (str, 'truncate -s 33M "$out"', "32 MiB"),
    ],
)
def test_a_missing_or_mistyped_output_fails_its_step(cogway, kind, script, cause):
    step = cogway.run(shell("write", script, out=OutputPath(kind)), status=1).step("write")
    assert "'out'" in step["detail"]
    assert cause in step["detail"]


def test_the_executor_output_wins_over_the_output_file(cogway):
    @dsl.container_component
    def both(out: OutputPath(str)):
        script = """echo file >"$0"; echo '{"parameterValues": {"out": "json"}}' >"$1" """
        return dsl.ContainerSpec(
            "alpine",
            ["sh", "-c", script],
            [out, dsl.PIPELINE_TASK_EXECUTOR_OUTPUT_PATH_PLACEHOLDER],
        )

    assert cogway.run(both).outputs == {"out": "json"}


def test_a_python_component_takes_a_value_too_long_for_a_command_line(cogway):
    @python
    def make() -> str:
        return "é" * 300_000

    @python
    def measure(text: str) -> int:
        return len(text)

    @dsl.pipeline
    def large():
        text = make().output
        measure(text=text)
        echo(text=text)

    result = cogway.run(large, status=1)
    assert result.step("measure")["outputs"] == {"Output": 300_000}
    assert "128 KiB" in result.step("echo")["detail"]


def test_placeholders_about_the_run(cogway):
    @dsl.container_component
    def facts():
        return print_each(
            "id=" + dsl.PIPELINE_JOB_ID_PLACEHOLDER,
            "name=" + dsl.PIPELINE_JOB_NAME_PLACEHOLDER,
            "resource=" + dsl.PIPELINE_JOB_RESOURCE_NAME_PLACEHOLDER,
            "task=" + dsl.PIPELINE_TASK_NAME_PLACEHOLDER,
            "task_id=" + dsl.PIPELINE_TASK_ID_PLACEHOLDER,
            "created=" + dsl.PIPELINE_JOB_CREATE_TIME_UTC_PLACEHOLDER,
            "scheduled=" + dsl.PIPELINE_JOB_SCHEDULE_TIME_UTC_PLACEHOLDER,
            "root=" + dsl.PIPELINE_ROOT_PLACEHOLDER,
            "project={{$.pipeline_google_cloud_project_id}}",
            "location={{$.pipeline_google_cloud_location}}",
            "template={{ user.name }} {{$.unknown}}",
        )

    @dsl.pipeline
    def about():
        facts()

    lines = printed_arguments(cogway, about, "--root", "out", "--env", "GOOGLE_CLOUD_PROJECT=mine")
    seen, run = dict(line.split("=", 1) for line in lines), cogway.show().json
    assert seen["id"] == run["run_id"]
    assert seen["name"].startswith("about")
    assert seen["resource"].startswith("about-")
    assert seen["task"] == "facts"
    assert "{{" not in seen["task_id"]
    assert seen["task_id"] not in ("", run["run_id"])
    assert datetime.fromisoformat(seen["created"]) == datetime.fromisoformat(run["created"])
    assert seen["scheduled"] == seen["created"]
    assert seen["root"] == str(cogway.folder / "out")
    assert (seen["project"], seen["location"]) == ("mine", "us-central1")
    assert seen["template"] == "{{ user.name }} {{$.unknown}}"


def test_placeholders_about_artifacts(cogway):
    @dsl.container_component
    def show(data: Input[Dataset], many: Input[list[Dataset]], made: Output[Dataset]):
        one_key = "{{$.inputs.artifacts['data'].metadata['rows']}}"
        whole = dsl.PIPELINE_TASK_EXECUTOR_INPUT_PLACEHOLDER
        return print_each(data.uri, data.path, data.metadata, one_key, many, made.uri, whole)

    a, b = str(cogway.write("a", "")), str(cogway.write("b", ""))
    given = ["-p", "data={uri: a, metadata: {rows: 3}}", "-p", "many=[a, b]"]
    uri, path, metadata, rows, many, made, whole = printed_arguments(cogway, show, *given)
    assert (uri, path, json.loads(metadata), rows) == (a, a, {"rows": 3}, "3")
    assert [artifact["uri"] for artifact in json.loads(many)] == [a, b]
    assert made == cogway.show().outputs["made"]["uri"]
    [data] = json.loads(whole)["inputs"]["artifacts"]["data"]["artifacts"]
    assert (data["uri"], data["type"]["schemaTitle"]) == (a, "system.Dataset")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ["--anonymous", "size=3", "end"]),
        (["-p", "name=a b"], ["--name", "a b", "size=3:a b", "end"]),
        (["-p", "name="], ["--name", "", "size=3:", "end"]),
    ],
)
def test_if_present_and_concat(cogway, options, expected):
    @dsl.container_component
    def show(name: Optional[str] = None, size: int = 3):  # noqa: UP045
        suffix = dsl.IfPresentPlaceholder("name", then=dsl.ConcatPlaceholder([":", name]))
        return print_each(
            dsl.IfPresentPlaceholder("name", then=["--name", name], else_="--anonymous"),
            dsl.ConcatPlaceholder(["size=", dsl.IfPresentPlaceholder("size", then=size), suffix]),
            "end",
        )

    assert printed_arguments(cogway, show, *options) == expected


def test_format_strings_are_filled_once_at_any_depth(cogway):
    keep = shell("keep", 'printf %s "$value" >"$out"', value=dict, out=OutputPath(dict))

    @dsl.pipeline
    def formats(name: str) -> dict:
        nine = square(n=3).output
        return keep(value={"list": [f"{name} is {nine}"]}).output

    name = 'a "quote" \\ {{$.pipeline_job_uuid}}'
    result = cogway.run(formats, "-p", f"name={name}")
    assert result.outputs == {"Output": {"list": [f"{name} is 9"]}}


@pytest.mark.parametrize(("n", "branch"), [(1, "small"), (3, "nine"), (4, "large")])
def test_one_branch_runs_and_one_of_takes_its_outputs(cogway, n, branch):
    both = shell(
        "both",
        'printf %s "$text" | tee "$out" >"$data"',
        text=str,
        out=OutputPath(str),
        data=Output[Dataset],
    )

    @dsl.pipeline
    def branches(n: int):
        size = square(n=n).output
        with dsl.If(size < 9):
            small = both(text="small")
        with dsl.Elif(size == 9):
            nine = both(text="nine")
        with dsl.Else():
            large = both(text="large")
        echo(text=dsl.OneOf(*(task.outputs["out"] for task in (small, nine, large))))
        load(data=dsl.OneOf(*(task.outputs["data"] for task in (small, nine, large))))

    result = cogway.run(branches, "-p", f"n={n}")
    assert result.step("echo")["outputs"] == result.step("load")["outputs"] == {"out": branch}
    assert list(result.states.values()).count("SKIPPED") == 2


def test_conditions_compare_each_type(cogway):
    @dsl.pipeline
    def compare(text: str = "it's", rate: float = 1e-05, n: int = -1, flag: bool = False):
        tests = {
            "yes quote": text == "it's",
            "no text": text != "it's",
            "yes tiny": rate <= 1e-05,
            "no float": rate > 0.5,
            "yes negative": n >= -1,
            "yes mixed": n < 0.5,
            "yes references": n < rate,
            "no flag": flag == True,  # noqa: E712
        }
        for name, condition in tests.items():
            with dsl.If(condition):
                nothing().set_display_name(name)

    steps = cogway.run(compare).json["steps"]
    assert len(steps) == 8
    for step in steps:
        assert step["state"] == ("SUCCEEDED" if step["name"].startswith("yes") else "SKIPPED")


def test_independent_steps_run_at_once(cogway):
    # Opening either end of a FIFO blocks until the other is open.
    os.mkfifo(cogway.folder / "fifo")
    send = shell("send", 'echo met >"$fifo"', fifo=str)
    receive = shell("receive", 'cat "$fifo"', fifo=str)

    @dsl.pipeline
    def meet(fifo: str):
        send(fifo=fifo)
        receive(fifo=fifo)

    cogway.run(meet, "-p", f"fifo={cogway.folder}/fifo")
    assert cogway.logs("receive") == "met\n"


@pytest.mark.parametrize(("parallelism", "options"), [(2, []), (0, ["-j", 2])], ids=["loop", "-j"])
def test_a_limit_holds_iterations_back_and_results_keep_item_order(cogway, parallelism, options):
    script = 'until [ -e "$gates/$n" ]; do sleep 0.02; done; echo $n >"$out"'
    gated = shell("gated", script, gates=str, n=int, out=OutputPath(int))

    @dsl.pipeline
    def limited(gates: str) -> list[int]:
        with dsl.ParallelFor([0, 1, 2, 3], name="sweep", parallelism=parallelism) as n:
            task = gated(gates=gates, n=n)
        return dsl.Collected(task.output)

    def running():
        states = cogway.show().states if cogway.runs() else {}
        return {int(p.split("[")[1][0]) for p, state in states.items() if state == "RUNNING"}

    run = cogway.start_run(limited, "-p", f"gates={cogway.folder}", *options)
    for expected, gate in [({0, 1}, 1), ({0, 2}, 2), ({0, 3}, 3), ({0}, 0)]:
        wait_until(lambda expected=expected: running() == expected, f"just {expected} to run")
        cogway.write(str(gate), "")
    assert run.wait().outputs == {"Output": [0, 1, 2, 3]}


def test_nested_loops_collect_lists_of_lists_and_flat_artifacts(cogway):
    join = shell("join", 'printf %s "$a$b" >"$out"', a=str, b=int, out=OutputPath(str))

    class Grid(NamedTuple):
        texts: list[list[str]]
        files: list[Dataset]

    @dsl.pipeline
    def grid(rows: list) -> Grid:
        with dsl.ParallelFor(rows) as row, dsl.ParallelFor(row.cells) as cell:
            text = join(a=row.label, b=cell)
            file = save(text=text.output)
        return Grid(dsl.Collected(text.output), dsl.Collected(file.output))

    rows = "[{label: a, cells: [1, 2]}, {label: b, cells: []}, {label: c, cells: [3]}]"
    outputs = cogway.run(grid, "-p", f"rows={rows}").outputs
    assert outputs["texts"] == [["a1", "a2"], [], ["c3"]]
    assert contents(outputs["files"]) == ["a1", "a2", "c3"]


@pytest.mark.parametrize(
    ("items", "expected"), [("[1,5,2,7]", "[25,49]"), ("[1]", "[]"), ("[]", "[]")]
)
def test_collected_leaves_out_skipped_iterations(cogway, items, expected):
    listed = shell("listed", 'echo "$text" >"$out"', text=str, out=OutputPath(list[int]))
    gather = shell("gather", 'printf %s "$values" >"$out"', values=list[int], out=OutputPath(str))

    @dsl.pipeline
    def filtered(items: str) -> str:
        with dsl.ParallelFor(listed(text=items).output) as n, dsl.If(n > 2):
            task = square(n=n)
        return gather(values=dsl.Collected(task.output)).output

    assert cogway.run(filtered, "-p", f"items={items}").outputs == {"Output": expected}


def test_a_loop_over_artifacts_also_sees_outputs_from_outside(cogway):
    join = shell("join", 'echo "$head$(cat "$data")"', head=str, data=Input[Dataset])

    @dsl.pipeline
    def each(files: Input[list[Dataset]]):
        head = echo(text="seen ").output
        with dsl.ParallelFor(files) as file:
            join(head=head, data=file)

    cogway.write("a", "first")
    cogway.write("b", "second")
    cogway.run(each, "-p", "files=[a, b]")
    assert [cogway.logs(f"for-loop-1[{i}]/join") for i in (0, 1)] == [
        "seen first\n",
        "seen second\n",
    ]


def test_a_loop_item_without_the_field_fails_only_its_iteration(cogway):
    listed = shell("listed", """echo '[{"lr": "a"}, {"rl": "b"}]' >"$out" """, out=OutputPath(list))

    @dsl.pipeline
    def fields():
        with dsl.ParallelFor(listed().output) as item:
            echo(text=item.lr)

    result = cogway.run(fields, status=1)
    assert result.step("for-loop-1[0]/echo")["outputs"] == {"out": "a"}
    assert "'lr'" in result.step("for-loop-1[1]/echo")["detail"]


def test_nested_pipelines_pass_parameters_and_artifacts_both_ways(cogway):
    @dsl.pipeline
    def wrap(data: Input[Dataset], mark: str = "*") -> Dataset:
        return save(text=f"{mark}{load(data=data).output}{mark}").output

    @dsl.pipeline
    def twice() -> str:
        once = wrap(data=save(text="core").output)
        return load(data=wrap(data=once.output, mark="_").output).output

    result = cogway.run(twice)
    assert result.outputs == {"Output": "_*core*_"}
    assert {"wrap/load", "wrap-2/load", "load"} <= set(result.steps)


def test_a_failure_stops_only_what_depends_on_it(cogway):
    @dsl.pipeline
    def partly():
        broken = fail()
        save(text=broken.output)
        nothing().after(broken)
        square(n=square(n=2).output)

    result = cogway.run(partly, "-j", 1, status=1)
    assert result.json["state"] == "FAILED"
    assert result.states == {
        "fail": "FAILED",
        "save": "SKIPPED",
        "nothing": "SKIPPED",
        "square": "SUCCEEDED",
        "square-2": "SUCCEEDED",
    }
    assert "fail" in result.step("save")["detail"]


def test_a_pipeline_job_may_ask_to_fail_fast(cogway):
    @dsl.pipeline
    def partly():
        fail()
        square(n=square(n=2).output)

    job = {
        "pipelineSpec": yaml.safe_load(cogway.compile(partly).read_text()),
        "runtimeConfig": {"failurePolicy": "PIPELINE_FAILURE_POLICY_FAIL_FAST"},
    }
    result = cogway.run(cogway.write("job.json", json.dumps(job)), "-j", 1, status=1)
    assert result.executed == {"fail"}


def test_ignore_upstream_failure_runs_with_the_default_but_the_run_fails(cogway):
    tolerant = shell("tolerant", 'echo "$a $b"', a=(str, "no a"), b=(str, "no b"))

    @dsl.pipeline
    def carry_on():
        tolerant(a=fail().output, b=echo(text="fine").output).ignore_upstream_failure()

    cogway.run(carry_on, status=1)
    assert cogway.logs("tolerant") == "no a fine\n"


@python
def report(status: dsl.PipelineTaskFinalStatus) -> dict:
    return vars(status)


@pytest.mark.parametrize("code", [0, 3])
def test_an_exit_handler_gets_the_final_status(cogway, code):
    work = shell("work", "exit $code", code=int)

    @dsl.pipeline
    def handled(code: int):
        with dsl.ExitHandler(report()):
            work(code=code)

    result = cogway.run(handled, "-p", f"code={code}", status=1 if code else 0)
    status = result.step("report")["outputs"]["Output"]
    assert status["pipeline_task_name"] == "exit-handler-1"
    if code:
        assert (status["state"], status["error_code"]) == ("FAILED", 9)
        assert "work" in status["error_message"]
    else:
        assert (status["state"], status["error_code"]) == ("SUCCEEDED", None)


def test_a_handler_written_for_the_open_source_backend_hears_complete(cogway):
    @python
    def is_complete(status: dsl.PipelineTaskFinalStatus) -> bool:
        return status.state == "COMPLETE"

    @dsl.pipeline
    def handled():
        with dsl.ExitHandler(is_complete()):
            nothing()

    assert cogway.run(handled).step("is-complete")["outputs"] == {"Output": True}


def test_a_sub_pipeline_as_exit_task_runs_last_and_can_fail_the_run(cogway):
    note = shell("note", 'echo $word >>"$file"', word=str, file=str)

    @dsl.pipeline
    def clean_up(file: str):
        fail().after(note(word="cleaned", file=file))

    @dsl.pipeline
    def handled(file: str):
        with dsl.ExitHandler(clean_up(file=file)):
            note(word="worked", file=file).after(square(n=2))

    file = cogway.folder / "order"
    result = cogway.run(handled, "-p", f"file={file}", status=1)
    assert file.read_text() == "worked\ncleaned\n"
    assert result.states["clean-up/fail"] == "FAILED"


flaky = shell(
    "flaky",
    'echo "try $KFP_RETRY_INDEX" >>"$data"; [ "$KFP_RETRY_INDEX" = 2 ]',
    data=Output[Dataset],
)


@pytest.mark.parametrize(("retries", "state"), [(1, "FAILED"), (2, "SUCCEEDED")])
def test_retries_count_after_the_first_attempt(cogway, retries, state):
    @dsl.pipeline
    def retried():
        flaky().set_retry(retries)

    step = cogway.run(retried, status=None).step("flaky")
    assert (step["state"], step["attempts"]) == (state, retries + 1)


def test_steps_inherit_a_sub_pipelines_retries_and_each_attempt_starts_clean(cogway):
    @dsl.pipeline
    def inner() -> Dataset:
        return flaky().after(nothing()).output

    @dsl.pipeline
    def outer() -> Dataset:
        return inner().set_retry(2).output

    result = cogway.run(outer)
    assert contents([result.outputs["Output"]]) == ["try 2\n"]
    assert result.step("nothing")["attempts"] == 1


def test_a_retry_waits_for_its_backoff_without_holding_other_steps_up(cogway):
    @dsl.pipeline
    def patient():
        flaky().set_retry(2, backoff_duration="2h", backoff_max_duration="30m")
        square(n=square(n=2).output)

    run = cogway.start_run(patient, "-j", 1)
    wait_until(lambda: "retrying" in run.stderr and "succeeded square-2" in run.stderr)
    assert any(f"flaky  in {wait}" in run.stderr for wait in ("29m", "30m")), run.stderr
    step = cogway.show().step("flaky")
    assert (step["state"], step["attempts"]) == ("PENDING", 1)


def test_an_importer_takes_its_uri_and_metadata_from_parameters(cogway):
    @dsl.pipeline
    def imports(name: str) -> Dataset:
        metadata = {"source": f"file {name}", "rows": 3}
        return dsl.importer(echo(text=name).output, Dataset, metadata=metadata).output

    file = cogway.write("data/rows.csv", "1\n")
    assert cogway.run(imports, "-p", "name=data/rows.csv").outputs["Output"] == {
        "uri": str(file),
        "type": "system.Dataset",
        "metadata": {"source": "file data/rows.csv", "rows": 3},
    }


def test_the_workspace_is_shared_within_a_run_and_deleted_after_it(cogway):
    put = shell(
        "put", 'echo x >>"$folder/f"; printf %s "$folder" >"$out"', folder=str, out=OutputPath(str)
    )
    get = shell("get", 'cat "$folder/f" /kfp-workspace/f', folder=str)

    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=dsl.WorkspaceConfig(size="1Gi")))
    def shared():
        get(folder=put(folder=dsl.WORKSPACE_PATH_PLACEHOLDER).output)

    for _ in range(2):
        result = cogway.run(shared)
        assert result.executed == {"put", "get"}
        assert cogway.logs("get") == "x\nx\n"
        assert not Path(result.step("put")["outputs"]["out"]).exists()
    assert not Path("/kfp-workspace").exists()


def test_an_import_to_the_workspace_is_readable_at_its_path(cogway):
    @python
    def read(data: Input[Dataset]) -> str:
        with open(data.path) as file:
            return file.read()

    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=dsl.WorkspaceConfig(size="1Gi")))
    def staged() -> str:
        imported = dsl.importer("gs://team/rows.csv", Dataset, download_to_workspace=True)
        return read(data=imported.output).output

    cogway.write("mirror/rows.csv", "rows")
    assert cogway.run(staged, "--bucket", "gs://team=mirror").outputs == {"Output": "rows"}


def test_a_task_config_receives_what_is_passed_through(cogway):
    fields = dsl.TaskConfigField

    @dsl.component(
        base_image="python:3.11",
        task_config_passthroughs=[
            dsl.TaskConfigPassthrough(fields.RESOURCES, apply_to_task=False),
            dsl.TaskConfigPassthrough(fields.ENV, apply_to_task=False),
        ],
    )
    def launch(config: dsl.TaskConfig) -> dict:
        import os

        return {"limits": config.resources["limits"], "env": config.env, "own": os.getenv("MODE")}

    @dsl.pipeline
    def elsewhere() -> dict:
        # More than any machine has, so the step only runs if the request is not its own.
        return launch().set_cpu_limit("9000").set_env_variable("MODE", "far").output

    assert cogway.run(elsewhere).outputs["Output"] == {
        "limits": {"cpu": "9000"},
        "env": [{"name": "MODE", "value": "far"}],
        "own": None,
    }


def test_metrics_reach_later_steps_and_the_summary(cogway):
    @python
    def score(metrics: Output[dsl.Metrics], plots: Output[dsl.ClassificationMetrics]):
        metrics.log_metric("accuracy", 0.93)
        metrics.log_metric("loss", float("nan"))
        plots.log_confusion_matrix(["a", "b"], [[1, 0], [0, 1]])

    @python
    def read(metrics: Input[dsl.Metrics]) -> float:
        return metrics.metadata["accuracy"]

    @dsl.pipeline
    def scored() -> float:
        return read(metrics=score().outputs["metrics"]).output

    result = cogway.run(scored)
    assert result.outputs == {"Output": 0.93}
    outputs = result.step("score")["outputs"]
    assert outputs["metrics"]["metadata"] == {"accuracy": 0.93, "loss": "NaN"}
    assert outputs["plots"]["metadata"]["confusionMatrix"]["rows"][1] == {"row": [0, 1]}
    assert "accuracy=0.93" in cogway("show", "last").stdout

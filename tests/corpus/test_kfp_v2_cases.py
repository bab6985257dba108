"""Upstream's own test pipelines, each held to the ending that the corpus lists for it."""

import json
import os
import re

import pytest
import yaml
from harness import REPO

FOLDER = REPO.parent / "shared" / "corpus" / "kfp-v2"
if not FOLDER.is_dir():
    pytest.skip("needs the corpus in ../shared", allow_module_level=True)

CASES = json.loads((FOLDER / "cases.json").read_text())
# Some files use features that their own pin lacks.
PIN = ("--pin", "kfp==2.18.2")
RUN_SPECIFIC = ("{{$.pipeline_job_", "{{$.pipeline_task_uuid", "workspace", "taskFinalStatus")

# Ids and times.
OWN_NAMES = re.compile(r"[0-9a-f-]{8,}|T[\d:.]+Z")


def is_runnable(case):
    return case["expect"] in ("SUCCEEDED", "FAILED") and set(case["needs"]) <= {"pip"}


def cases(condition):
    chosen = [case for case in CASES if condition(case)]
    return pytest.mark.parametrize("case", chosen, ids=[case["file"] for case in chosen])


def arguments_of(case, cogway):
    (cogway.folder / "tmp").mkdir()
    text = json.dumps(case["parameters"]).replace("{tmp}", str(cogway.folder / "tmp"))
    return FOLDER / case["file"], "--params", cogway.write("parameters.json", text), *PIN


def caching_options(text):
    """Whether caching is on, for each task that runs a program."""
    spec = next(yaml.safe_load_all(text))
    components, executors = spec["components"], spec["deploymentSpec"]["executors"]
    for graph in [spec["root"], *components.values()]:
        for task in graph.get("dag", {}).get("tasks", {}).values():
            label = components[task["componentRef"]["name"]].get("executorLabel")
            if "container" in executors.get(label, {}):
                yield task.get("cachingOptions", {}).get("enableCache", False)


def check_ending(case, result):
    assert result.json["state"] == case["expect"]
    assert {name: result.outputs.get(name) for name in case["outputs"]} == case["outputs"]


@cases(is_runnable)
@pytest.mark.usefixtures("shared_environments")
def test_ends_as_listed_and_again_from_the_cache(cogway, case):
    if case["evidence"].startswith("slow:") and not os.environ.get("COGWAY_SLOW"):
        pytest.skip("slow: set COGWAY_SLOW=1")
    arguments = arguments_of(case, cogway)
    status = 0 if case["expect"] == "SUCCEEDED" else 1
    first = cogway.run(*arguments, status=status, timeout=500)
    check_ending(case, first)
    if "marker_path" in case["parameters"]:
        assert (cogway.folder / "tmp" / "marker").read_text() == "cleanup_ran"
    if status:
        # These cases fail on purpose in one kind of step, and whatever cleans up must still run.
        failed = {path for path, state in first.states.items() if state == "FAILED"}
        assert failed
        assert all("fail" in path.rpartition("/")[2] for path in failed)
        assert set(first.states.values()) == {"SUCCEEDED", "FAILED"}
        return

    text = (FOLDER / case["file"]).read_text()
    if not all(caching_options(text)) or any(word in text for word in RUN_SPECIFIC):
        return
    second = cogway.run(*arguments)
    check_ending(case, second)
    assert second.states == first.states
    assert {path for path in second.executed if "importer" not in path} == set()


@cases(lambda case: is_runnable(case) and not case["evidence"].startswith("slow:"))
@pytest.mark.skipif(not os.environ.get("COGWAY_SLOW"), reason="slow: set COGWAY_SLOW=1")
@pytest.mark.usefixtures("shared_environments")
def test_cold_starts_give_what_warm_ones_give(cogway, case):
    arguments = arguments_of(case, cogway)

    def steps(warm_start):
        cogway.write("cogway.yaml", f"warm_start: {warm_start}")
        result = cogway.run(*arguments, "--no-cache", status=None, timeout=500)
        check_ending(case, result)
        text = json.dumps({path: [s["state"], s["outputs"]] for path, s in result.steps.items()})
        return json.loads(OWN_NAMES.sub("", text))

    warm, cold = steps("true"), steps("false")
    # Those that toss coins can only be held to the same ending.
    assert warm == cold or "import random" in (FOLDER / case["file"]).read_text()


@cases(lambda case: case["expect"] != "INVALID" and not is_runnable(case))
def test_loads(cogway, case):
    result = cogway.check(*arguments_of(case, cogway), status=None)
    assert [error for error in result.errors if error["kind"] == "input"] == []
    assert result.json["steps"]


@cases(lambda case: case["expect"] != "INVALID")
def test_no_false_alarms(cogway, case):
    cogway.cut_off_network()
    findings = cogway.check(*arguments_of(case, cogway), status=None).json["findings"]
    found = [f["message"] for f in findings if (f["kind"], f["severity"]) == ("input", "warning")]
    has_unused_parameter = case["file"] == "parallel_for_mount_pvc.yaml"
    assert ["'my_pvc_name_suffix'" in message for message in found] == [True] * has_unused_parameter


@cases(lambda case: case["expect"] == "INVALID")
def test_is_refused(cogway, case):
    result = cogway.run(*arguments_of(case, cogway), status=2)
    assert {error["kind"] for error in result.errors} == {"input"}
    assert case["file"] in result.errors[0]["message"]
    assert cogway.runs() == []

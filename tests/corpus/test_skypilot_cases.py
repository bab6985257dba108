"""Published SkyPilot files load, and are read as the skypilot package reads them.

They are never run, and whatever reads them has no network and no credentials.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import REPO
from sky import OFFLINE, without_credentials

FOLDER = REPO.parent / "shared" / "corpus" / "skypilot"
if not FOLDER.is_dir():
    pytest.skip("needs the corpus in ../shared", allow_module_level=True)

VERSION = "0.14.3"
CASES = {case["file"]: case["envs"] for case in json.loads((FOLDER / "cases.json").read_text())}
# Spellings that the corpus lacks.
FORMS = """\
envs: {A: yes, B: 3.10, C: 010, D: 1.0e-4, E: 1e-4, F: $A, G: 0x1F, H: 1_000, I: 1:30, J: 1.0e+16,
       L: 2024-01-02, M: 100.0, N: 0.00001, MODE: copy}
num_nodes: 3
file_mounts:
  /a/$C/${B}/$UNKNOWN: {source: "s3://bucket-$C/a", mode: $MODE}
  relative: gs://bucket/file
  /b/: {name: bucket, source: [a, b], store: GCS}
resources: {accelerators: {"L4:1": null, "A100:2": null}, memory: 1024MB, cpus: 0.5}
---
resources:
  memory: 16Gi
  image_id: docker:a
  use_spot: true
  job_recovery: {max_restarts_on_errors: 3}
  ordered: [{infra: k8s/a/b, image_id: null}, {cloud: GCP, gpus: "V100:0.5", memory: 32+}]
---
resources: {accelerators: {L4: 1, T4: 2}, any_of: [{cloud: aws}, {cloud: gcp, cpus: 8+}]}
---
resources: {accelerators: ["T4:2", L4]}
"""


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    """By file name: its path, and its tasks according to the package."""
    environment = REPO / "build" / f"skypilot-{VERSION}"
    if not (environment / "complete").exists():
        subprocess.run(
            ["uv", "venv", "-q", "--clear", "-p", sys.executable, environment], check=True
        )
        install = ["uv", "pip", "install", "-q", "-p", environment, f"skypilot=={VERSION}"]
        subprocess.run(install, check=True)
        (environment / "complete").touch()
    home = tmp_path_factory.mktemp("skypilot")
    (home / "forms.yaml").write_text(FORMS)
    files = {str(FOLDER / name): envs for name, envs in CASES.items()} | {f"{home}/forms.yaml": {}}
    quiet = {"SKYPILOT_DISABLE_USAGE_COLLECTION": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    parser = [environment / "bin/python", "-I", Path(__file__).with_name("skypilot_parser.py")]
    output = subprocess.check_output(
        [*OFFLINE, *parser, json.dumps(files)],
        env=quiet | {"HOME": str(home), "PATH": os.defpath},
        cwd=home,
    )
    by_path = json.loads(output.splitlines()[-1])
    return {Path(path).name: (path, tasks) for path, tasks in by_path.items()}


def check(cogway, path):
    cogway.env = without_credentials(cogway)
    cogway.command = [*OFFLINE, *cogway.command]
    options = [f"--env={name}={value}" for name, value in CASES.get(Path(path).name, {}).items()]
    return cogway.check(path, *options, status=None).json


@pytest.mark.parametrize("file", CASES)
def test_loads_without_false_alarms(cogway, file):
    report = check(cogway, FOLDER / file)
    assert report["steps"]
    alarms = [f for f in report["findings"] if f["kind"] == "input" and f["severity"] != "note"]
    assert alarms == []


def mounts_of(task, cogway):
    """The package's reading of a task's files, in the terms of `check`."""

    def local(path):
        return os.path.normpath(cogway.folder / re.sub("^~", cogway.env["HOME"], path))

    def copy(source):
        return ("bucket copy", source, []) if "://" in source else ("local copy", local(source), [])

    mounts = {path: copy(source) for path, source in task["copies"].items()}
    if isinstance(task["workdir"], str):
        mounts["~/sky_workdir"] = copy(task["workdir"])
    for path, mount in task["buckets"].items():
        uploads = [mount["uploads"]] if isinstance(mount["uploads"], str) else mount["uploads"]
        kind = "bucket copy" if mount["mode"] == "COPY" else "bucket mount"
        mounts[path] = (kind, mount["bucket"], list(map(local, uploads)))
    mounts |= {path: ("volume", name, []) for path, name in task["volumes"].items()}
    return {
        os.path.normpath(path if path[0] in "/~" else f"~/sky_workdir/{path}"): (
            (kind, source.split("://")[-1].rstrip("/"), uploads)
        )
        for path, (kind, source, uploads) in mounts.items()
    }


def comparable(candidates, is_ordered):
    # A card's form factor makes no difference to Cogway.
    rows = [c | {"gpu_model": re.sub(r"\W|sxm", "", c["gpu_model"].lower())} for c in candidates]
    return rows if is_ordered else sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))


@pytest.mark.parametrize("file", [*CASES, "forms.yaml"])
def test_agrees_with_the_package(cogway, readings, file):
    path, tasks = readings[file]
    assert isinstance(tasks, list), tasks
    for step, task in zip(check(cogway, path)["steps"], tasks, strict=True):
        assert task["name"] in (None, step["name"])
        assert (step["processes"], step["retries"]) == (task["nodes"], task["retries"])

        ours = step["variables"]
        assert ours.pop("COGWAY_SETUP", None) == (task["setup"] or None)
        assert ours.pop("COGWAY_RUN", None) == (task["run"] or None)
        git = task["workdir"] if isinstance(task["workdir"], dict) else {}
        assert [ours.pop(f"COGWAY_GIT_{key}", None) for key in ("URL", "REF")] == [
            git.get(key) for key in ("url", "ref")
        ]
        assert set(task["secrets"]) <= ours.keys() | CASES.get(file, {}).keys()
        hidden = {*task["secrets"], *CASES.get(file, {})}
        ours, theirs = (
            {k: v for k, v in variables.items() if k not in hidden and "SKYPILOT_" not in k}
            for variables in (ours, task["envs"])
        )
        assert ours == theirs

        assert {
            path: (mount["kind"], mount["source"].split("://")[-1], [*mount["uploads"].values()])
            for path, mount in step.get("mounts", {}).items()
        } == mounts_of(task, cogway)

        ours, theirs = (comparable(it["candidates"], task["is_ordered"]) for it in (step, task))
        assert ours == theirs

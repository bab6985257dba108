"""The KFP 1.8 compiler's own test packages, each held to the ending that the corpus lists."""

import json

import pytest
from harness import REPO

FOLDER = REPO.parent / "shared" / "corpus" / "kfp-v1"
if not FOLDER.is_dir():
    pytest.skip("needs the corpus in ../shared", allow_module_level=True)

CASES = json.loads((FOLDER / "cases.json").read_text())
NEEDS_A_CLUSTER = "resourceop_basic.yaml"
# By file: how many steps succeed, and what those of some name print.
PRINTS = {
    "imagepullsecrets.yaml": (1, {"get-frequent": ["to"]}),
    "input_artifact_raw_value.yaml": (
        4,
        {"component-with-input-artifact": ["Constant artifact value"]},
    ),
    "parallelfor_item_argument_resolving.yaml": (
        22,
        {
            "consume-2": ["a", "z"],
            "consume-5": ["1234567890", "987654321"],
            "consume-7": ["aaa1", "aaa2"],
            "consume-9": ['{"a":1,"b":2}', '{"a":10,"b":20}'],
        },
    ),
    "pipelineparams.yaml": (2, {"echo": ["pipelineParams: hello world"]}),
    "sidecar.yaml": (2, {"echo": ["hello world"]}),
    "volumeop_dag.yaml": (4, {"step3": ["1\n2"]}),
    "volumeop_sequential.yaml": (4, {"step3": ["1\n1"]}),
    "withitem_basic.yaml": (5, {"my-in-coop1": ["op1 1 10", "op1 10 10"], "my-out-cop": ["10"]}),
    "withparam_output.yaml": (13, {}),
}
# They stand for busybox and http-echo. A socket file keeps their talk off the network.
PROGRAMS = {
    "echo/entrypoint": """#!/usr/bin/env python3
import os, socket, sys
assert sys.argv[1:] == ['-text="hello world"']
server = socket.create_server(os.environ["SOCKET"], family=socket.AF_UNIX)
while True:
    server.accept()[0].sendall(b"hello world")
""",
    "busybox/bin/sleep": """#!/bin/sh
until [ -S "$SOCKET" ]; do /bin/sleep 0.05; done; /bin/sleep 0.1
""",
    "busybox/bin/wget": """#!/usr/bin/env python3
import os, socket, sys
assert sys.argv[1:3] == ["localhost:5678", "-O"]
client = socket.socket(socket.AF_UNIX)
client.connect(os.environ["SOCKET"])
open(sys.argv[3], "wb").write(client.recv(99))
""",
}


def cases(condition):
    chosen = [case for case in CASES if condition(case)]
    return pytest.mark.parametrize("case", chosen, ids=[case["file"] for case in chosen])


def arguments_of(case):
    return FOLDER / case["file"], *(
        f"-p{name}={value}" for name, value in case["parameters"].items()
    )


@cases(lambda case: case["expect"] != "LOADS" and case["file"] != NEEDS_A_CLUSTER)
@pytest.mark.usefixtures("shared_environments")
def test_ends_as_listed(cogway, case):
    for name, text in PROGRAMS.items():
        cogway.write(name, text).chmod(0o755)
    options = "--image=hashicorp/http-echo=host:echo", "--image=busybox=host:busybox", "--fit"
    is_good = case["expect"] == "SUCCEEDED"
    done = cogway.run(
        *arguments_of(case), *options, f"--env=SOCKET={cogway.root}/s", status=0 if is_good else 1
    )
    assert done.json["state"] == case["expect"]
    if is_good and case["file"] in PRINTS:
        count, prints = PRINTS[case["file"]]
        assert len(done.executed) == count
        for name, expected in prints.items():
            paths = [path for path, step in done.steps.items() if step["name"] == name]
            assert sorted(cogway.logs(path).strip() for path in paths) == expected
    if case["file"] == "withparam_global.yaml":
        assert len(done.executed) == (2 if case["parameters"] else 6)
    if case["file"] == "recursive_do_while.yaml":
        assert len(done.executed) in range(5, 200, 2)
        assert cogway.logs("print-2").startswith("cool, it is over.")


@cases(lambda case: True)
def test_loads_without_false_alarms(cogway, case):
    cogway.cut_off_network()
    result = cogway.check(*arguments_of(case), status=None)
    assert [
        f for f in result.json["findings"] if f["kind"] == "input" and f["severity"] != "note"
    ] == []
    assert result.json["steps"]
    if case["file"] == NEEDS_A_CLUSTER:
        assert "create a Secret, which takes a Kubernetes cluster" in result.errors[0]["message"]

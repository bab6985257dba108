"""The GPT-2 pipeline runs unchanged, with test programs for what would install or download."""

import os

import pytest
from harness import REPO
from sky import OFFLINE, without_credentials

FILE = REPO.parent / "shared" / "corpus" / "reference-pipelines" / "gpt2-pipeline.yaml"
if not FILE.exists():
    pytest.skip("needs the corpus in ../shared", allow_module_level=True)

# The scripts have no `set -e`, so each program also logs its call, and whether it was as expected.
PRELUDE = """#!/bin/bash -e
trap 'echo "called ${0##*/} $? $*"' EXIT
"""
PROGRAMS = {
    **dict.fromkeys(["pip", "apt", "apt-get"], ""),
    "python3": "false",
    # As published, it edits a file outside the clone, which would fail on any machine.
    "sed": "[ -d llm.c/${3%/*} ]",
    "lsb_release": "trap - EXIT; [ $1 = -si ] && echo Ubuntu || echo 22.04",
    "wget": '[[ $1 = *ubuntu2204* && $2 = -O ]]; touch "$3"',
    "dpkg": '[ -e "$2" ]',
    "git": "name=${2##*/}; mkdir -p ${name%.git*}/dev/data",
    "python": """
        [ $PWD = ~/sky_workdir/llm.c ]; [ $BUCKET_NAME = corpus ]
        mkdir -p dev/data/fineweb10B ~/.cache/huggingface
        echo raw >~/.cache/huggingface/raw; echo tokens >dev/data/fineweb10B/fineweb_train_1.bin""",
    "rsync": 'cp -r "${@: -2}"',
    "make": "[[ $LIBRARY_PATH = */nccl2/lib ]]; [ -e ~/CUDNN_INSTALLED ]; touch $1",
    "mpirun": """
        [ -e $4 ]; [ "$(cat $6)" = tokens ]; mkdir ${10}
        echo "on GPUs [$CUDA_VISIBLE_DEVICES]" """,
}


@pytest.mark.parametrize(
    ("store", "scheme", "gpus", "processes"), [("s3", "s3", 0, 1), ("gcs", "gs", 2, 2)]
)
def test_runs_unchanged(cogway, store, scheme, gpus, processes):
    for name, script in PROGRAMS.items():
        cogway.write(f"machine/bin/{name}", PRELUDE + script).chmod(0o755)
    cogway.write("cogway.yaml", f"resources: {{gpus: {[*['A100'] * gpus]}}}")
    bucket = cogway.folder / "bucket"
    bucket.mkdir()
    cogway.env = without_credentials(cogway)
    cogway.command = [*OFFLINE, *cogway.command]
    options = [
        *("--env=BUCKET_NAME=corpus", f"--env=BUCKET_STORE={store}", "--fit"),
        *(f"--bucket={scheme}://corpus=bucket", "--image=default=host:machine"),
    ]
    result = cogway.run(FILE, *options, runtime=None)

    assert result.executed == {"gpt2-data", "gpt2-train"}
    log = cogway.logs("gpt2-data") + cogway.logs("gpt2-train")
    calls = [line.split(" ", 3)[1:] for line in log.splitlines() if line.startswith("called ")]
    assert [call for call in calls if call[1] != "0"] == []
    assert " ".join(name for name, *_ in calls) == (
        "pip git sed python rsync rsync "
        "wget dpkg apt-get apt-get apt git apt pip git make mpirun rsync"
    )
    assert calls[-2][2].startswith(f"-np {processes} ")
    assert f"on GPUs [{','.join(map(str, range(gpus)))}]" in log
    # The model goes into a copy of the bucket, which is said before the run.
    assert sorted(os.listdir(bucket)) == ["fineweb10B", "huggingface"]
    assert result.stderr.index("a COPY of") < result.stderr.index("started")
    assert result.stderr.count("warning") == 1


def test_the_bucket_must_be_named(cogway):
    assert "--env BUCKET_NAME=VALUE" in cogway.check(FILE, status=2).errors[0]["message"]

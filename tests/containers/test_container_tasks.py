"""SkyPilot tasks, and the redirect of Google's libraries, in containers."""

from pathlib import Path

import yaml
from stage import step


def test_a_skypilot_gang_gets_its_files_and_shares_a_bucket(cogway, stage, engine):
    cogway.write("code/word", "hello")
    bucket = cogway.write("bucket/seed", "7").parent
    task = {
        "num_nodes": 2,
        "resources": {"image_id": f"docker:{engine.image}"},
        "workdir": "code",
        "file_mounts": {"/out": {"name": "data", "store": "s3"}, "~/copy": "s3://data"},
        "setup": "touch /installed; echo changed >>word; echo 8 >~/copy/scratch",
        "run": "ls /installed && echo $PWD $(cat word ~/copy/seed) >/out/$SKYPILOT_NODE_RANK",
    }
    cogway.write("task.yaml", yaml.safe_dump(task))
    cogway.run("task.yaml", "--bucket", f"s3://data={bucket}", runtime=None)
    line = "/root/sky_workdir hellochanged 7\n"
    assert {path.name: path.read_text() for path in bucket.iterdir()} == {
        "0": line,
        "1": line,
        "seed": "7",
    }
    assert (cogway.folder / "code/word").read_text() == "hello"


def test_what_a_task_wrote_in_its_container_is_kept(cogway, stage, engine):
    cogway.write("code/word", "hello")
    task = {
        "resources": {"image_id": f"docker:{engine.image}"},
        "file_mounts": {"/data": "code"},
        "run": "mkdir ~/out; echo 1 | tee model ~/out/model /data/model; exit 3",
    }
    cogway.write("task.yaml", yaml.safe_dump(task))
    [step] = cogway.run("task.yaml", runtime=None, status=1).json["steps"]
    assert step["detail"] == "exit status 3"
    [directory] = map(Path, step["files"])
    kept = {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}
    assert kept - {"home/.bashrc"} == {
        "home/sky_workdir/model",
        "home/out/model",
        "mounts/data/model",
    }


def test_a_redirected_step_reaches_the_server_and_keeps_its_images_python_path(
    cogway, stage, engine
):
    image = engine.derive("localhost/testbed/paths:1", "ENV PYTHONPATH=/own")
    script = (
        "import os, sys, urllib.request as web; "
        "answer = web.urlopen(os.environ['STORAGE_EMULATOR_HOST'] + '/healthz'); "
        "print('/own' in sys.path, answer.status)"
    )
    shared = f"--volume={stage.folder}:{stage.folder}"
    stage.configure(containers={"engine": engine.name, "arguments": [shared]})
    look = step("look", f'note saw $(python3 -c "{script}")', image=image)
    cogway.run(look, "--vertex", "local", runtime=None)
    assert stage.notes("look", "saw") == ["True 200"]

"""CustomTrainingJobOp, whose job Cogway runs itself."""

import json
import os
import signal
import zipfile

import pytest
from harness import shell
from kfp import dsl
from stage import chain, crash, history, is_alive, launcher_above, step, with_gpus
from workflows import RENDEZVOUS, custom_job, pool


def test_the_ranks_of_all_pools_reach_each_other(cogway, stage):
    script = 'note task "$TF_CONFIG"\n' + RENDEZVOUS
    cogway.run(chain(custom_job(pool(script), pool(script, 2))), "-j", 1)
    assert "[workerpool0-0] ring 0>1 1>2 2>0\n" in cogway.logs("job")
    tasks = [json.loads(stage.notes(f"rank{rank}", "task")[0])["task"] for rank in range(3)]
    assert [(task["type"], task["index"]) for task in tasks] == [
        ("chief", 0),
        ("worker", 0),
        ("worker", 1),
    ]


def test_one_failure_ends_all_and_a_server_is_not_waited_for(cogway, stage):
    worker = 'until [ $(grep -c start "$STAGE/ledger") -ge 3 ]; do sleep 0.05; done; is_mended'
    file = cogway.compile(chain(custom_job(pool("is_mended || hold"), pool(worker), pool("hold"))))
    assert "in workerpool1-0" in cogway.run(file, status=1).stderr
    assert not any(is_alive(stage.await_start(f"rank{rank}")) for rank in range(3))
    stage.mend()
    cogway("resume", "last")


def test_a_gang_outlives_the_driver_and_restarts_together_when_preempted(cogway, stage):
    script = "note job $CLOUD_ML_JOB_ID; hold"
    driver = cogway.start_run(chain(custom_job(pool(script), pool(script))))
    for name in ("rank0", "rank1"):
        stage.await_note(name, "job")
    crash(driver)
    driver = cogway.start("resume", "last")
    os.kill(launcher_above(stage.await_start("rank0")), signal.SIGTERM)
    numbers = {stage.await_note(name, "job", n) for name in ("rank0", "rank1") for n in (1, 2)}
    stage.release_all()
    driver.wait()
    assert (len(numbers), history(cogway, "job")) == (1, ["interrupted", "succeeded"])


def test_a_lone_worker_gets_its_folders_and_later_steps_its_resource(cogway, stage):
    bucket, share = (
        cogway.write("bucket/data", "rows").parent,
        cogway.write("share/base", "+base").parent,
    )
    script = """note id $CLOUD_ML_JOB_ID; note rank ${RANK-none}
    note where $CLOUD_ML_PROJECT_ID $CLOUD_ML_REGION $AIP_CHECKPOINT_DIR $AIP_TENSORBOARD_LOG_DIR
    model=/gcs/${AIP_MODEL_DIR#gs://}; mkdir -p $model
    cat /gcs/lab/data /mnt/nfs/models/base >$model/weights"""
    mounts = [{"server": "files.invalid", "path": "/vol", "mount_point": "models"}]
    job = custom_job(
        pool(script, nfs_mounts=mounts),
        base_output_directory={"output_uri_prefix": "gs://lab/out/"},
    )

    @dsl.pipeline
    def pipeline():
        shell("show", 'echo "$text"', text=str)(text=job().output)

    options = "--bucket", f"gs://lab={bucket}"
    assert "--nfs files.invalid:/vol=FOLDER" in cogway.run(pipeline, *options, status=2).stderr
    options += "--nfs", f"files.invalid:/vol={share}"
    cogway.run(pipeline, *options)
    assert (bucket / "out/model/weights").read_text() == "rows+base"
    assert stage.notes("rank", "rank") == ["none"]
    assert stage.notes("rank", "where") == [
        "lab europe-west4 gs://lab/out/checkpoints/ gs://lab/out/logs/"
    ]
    [resource] = json.loads(cogway.logs("show"))["resources"]
    name = f"projects/lab/locations/europe-west4/customJobs/{stage.notes('rank', 'id')[0]}"
    assert (resource["resourceType"], resource["resourceUri"].partition("/v1/")[2]) == (
        "CustomJob",
        name,
    )
    assert cogway.run(pipeline, *options).executed == set()


@pytest.mark.usefixtures("shared_environments")
def test_a_python_package_is_installed_and_its_module_run(cogway):
    name = "trainer-1-py3-none-any.whl"
    with zipfile.ZipFile(cogway.write(f"bucket/{name}", ""), "w") as wheel:
        wheel.writestr("trainer.py", "import sys; print('trained', *sys.argv[1:])")
        wheel.writestr(
            "trainer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: trainer\nVersion: 1"
        )
        wheel.writestr("trainer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("trainer-1.dist-info/RECORD", "")
    spec = {
        "executor_image_uri": "python:3.11",
        "package_uris": [f"gs://lab/{name}"],
        "python_module": "trainer",
        "args": ["--epochs", "2"],
    }
    cogway.run(chain(custom_job({"python_package_spec": spec})), "--bucket=gs://lab=bucket")
    assert "trained --epochs 2\n" in cogway.logs("job")
    assert list(cogway.home.glob("environments/*/lib/*/site-packages/trainer.py")) == []


def test_machine_types_are_resources_and_each_replica_has_its_own_gpus(cogway, stage):
    script = 'note gpus "$CUDA_VISIBLE_DEVICES"'
    built_in = pool(script, machine_spec={"machine_type": "g2-standard-24"})
    named = {"machineType": "g2-standard-4", "accelerator_type": 11, "acceleratorCount": "1"}
    file = cogway.compile(chain(custom_job(built_in, pool(script, 2.0, machineSpec=named))))
    machine = {"cpus": 32, "memory": "128G", "gpus": ["T4", "L4:4"]}
    stage.configure(resources=machine)
    cogway.run(file)
    assert [stage.notes(f"rank{rank}", "gpus") for rank in range(3)] == [["1,2"], ["3"], ["4"]]

    stage.configure(resources=machine | {"cpus": 31, "gpus": ["T4"]})
    assert "it asks for 32 CPUs, 4 L4 GPUs" in cogway.run(file, status=2).stderr
    cogway.run(file, "--fit", "--no-cache")
    assert [stage.notes(f"rank{rank}", "gpus")[1] for rank in range(3)] == ["0", "0", "0"]


def test_flex_start_gives_up_after_its_longest_wait(cogway, stage):
    stage.configure(resources={"cpus": 8, "memory": "32G", "gpus": ["L4:1"]})
    holder = cogway.start_run(
        cogway.compile(chain(with_gpus(step("holder", "hold"), 1)), "holder.yaml")
    )
    stage.await_start("holder")

    def job(wait):
        scheduling = {"strategy": "FLEX_START", "max_wait_duration": wait}
        return chain(
            custom_job(
                pool("", machine_spec={"machine_type": "g2-standard-4"}), scheduling=scheduling
            )
        )

    assert "after its limit of 300ms" in cogway.run(job("0.3s"), status=1).stderr
    patient = cogway.start_run(job("0s"))
    stage.await_waiting("job")
    stage.release("holder")
    holder.wait()
    patient.wait()
    assert stage.starts == {"holder": 1, "rank": 1}


def test_the_timeout_ends_all_replicas(cogway, stage):
    job = custom_job(pool("hold"), pool("hold"), scheduling={"timeout": "0.3s"})
    assert "time limit" in cogway.run(chain(job), status=1).stderr


def test_cloud_settings_are_noted_unless_they_are_empty(cogway):
    job = custom_job(
        pool(""),
        network="projects/1/global/networks/a",
        service_account="",
        enable_web_access="false",
    )
    [note] = cogway.check(chain(job)).json["findings"]
    assert (note["severity"], "network" in note["message"]) == ("note", True)


@pytest.mark.parametrize(
    ("pools", "spec", "words"),
    [
        ([], {}, "worker pools"),
        ([pool("", 2)], {}, "must have one replica"),
        ([pool(""), pool("", 1000)], {}, "replicas in all"),
        ([{"replica_count": 1, "container_spec": {"command": ["true"]}}], {}, "imageUri"),
        ([pool("", machine_spec={"machine_typ": "a"})], {}, "Did you mean"),
        ([pool("")], {"scheduling": {"timeout": "soon"}}, "not a duration"),
        ([pool("")], {"scheduling": {"strategy": "FLEX"}}, "FLEX_START"),
    ],
)
def test_a_bad_job_is_refused_before_any_step(cogway, stage, pools, spec, words):
    [error] = cogway.run(chain(step("first"), custom_job(*pools, **spec)), status=2).errors
    assert (error["step"], error["kind"], words in error["message"]) == ("job", "input", True)
    assert stage.starts == {}


def test_a_job_that_is_redone_or_changed_is_a_new_one_to_itself_and_to_later_steps(cogway, stage):
    def pipeline_with(word):
        job = custom_job(pool(f"note id $CLOUD_ML_JOB_ID; [ {word} = one ] || is_mended"))

        @dsl.pipeline(name="training")
        def pipeline():
            step("report", resources=str)(resources=job().output)

        return cogway.compile(pipeline)

    cogway.run(pipeline_with("one"))
    for word in ("two", "three"):
        cogway("resume", "last", pipeline_with(word), status=1)
    stage.mend()
    cogway("resume", "last")
    ids = stage.notes("rank", "id")
    assert ([ids.index(each) for each in ids], stage.starts["report"]) == ([0, 1, 2, 2], 2)


def test_job_gets_a_new_id_if_its_code_changed_before_a_resume(cogway, stage):
    file = cogway.compile(chain(custom_job(pool(". ./train.sh; is_mended"))))
    script = 'echo "id $CLOUD_ML_JOB_ID"'
    options = "--image", f"alpine=host:{cogway.write('code/train.sh', script).parent}"
    cogway.run(file, *options, status=1)
    old_id = cogway.logs("job").split()[-1]
    cogway.write("code/train.sh", script + "; true")
    stage.mend()
    cogway("resume", "last")
    assert cogway.logs("job").split()[-1] != old_id
    assert cogway.run(file, *options).executed == set()

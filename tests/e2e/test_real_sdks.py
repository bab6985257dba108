"""Python files for KFP 1.8 and Google's components, compiled in environments that Cogway builds."""

import pytest

V1 = """
from typing import NamedTuple

import kfp.dsl as dsl
from kfp.components import InputPath, OutputPath, create_component_from_func as component

Scores = NamedTuple("Scores", [("mlpipeline_metrics", "Metrics")])

@component
def make(rows: int, loud: bool, table_path: OutputPath()) -> NamedTuple("Out", [("grid", list)]):
    with open(table_path, "w") as table:
        table.write(("A" if loud else "a") * rows)
    return ([{"rate": 0.5}, {"rate": 2}],)

@component
def train(table_path: InputPath(), rate: float) -> Scores:
    import json
    score = open(table_path).read().count("A") * rate
    return (json.dumps({"metrics": [{"name": "score", "numberValue": score}]}),)

def sh(name, script, **options):
    return dsl.ContainerOp(name, "alpine", ["sh", "-ec", script], **options)

@dsl.graph_component
def count_down(n):
    less = sh("less", f"echo $(({n} - 1)) >/tmp/n", file_outputs={"n": "/tmp/n"})
    with dsl.Condition(less.output > 0):
        count_down(less.output)

@dsl.pipeline(name="Old style")
def pipeline(rows: int = 3, loud: bool = False, cpus: str = "1"):
    with dsl.ExitHandler(sh("bye", "echo {{workflow.status}}")):
        made = make(rows, loud).set_cpu_limit(cpus).set_retry(1, "Always", "1s", 2.0, "1m")
        with dsl.ParallelFor(made.outputs["grid"], parallelism=1) as point:
            train(made.outputs["table"], point.rate)
        count_down(rows)
        claim = dsl.VolumeOp(name="claim", resource_name="data", size="1Gi")
        wrote = sh("write", "echo kept >/cogway-data/file", pvolumes={"/cogway-data": claim.volume})
        wrote.add_sidecar(dsl.Sidecar("idle", "alpine", ["sleep", "600"]))
        read = sh("read", "cat /cogway-data/file", pvolumes={"/cogway-data": wrote.pvolume})
        claim.delete().after(read)

if __name__ == "__main__":
    raise SystemExit("it was run as a script")
"""

JOBS = """
from google_cloud_pipeline_components.v1 import custom_job
from kfp import dsl

@dsl.component(base_image="python:3.11")
def train(note: str, model: dsl.Output[dsl.Model]) -> int:
    import os
    if os.environ["RANK"] == "0":
        with open(model.path, "w") as weights:
            weights.write(note)
        model.metadata["ranks"] = os.environ["WORLD_SIZE"]
    return int(os.environ["WORLD_SIZE"])

@dsl.component(base_image="python:3.11")
def judge(model: dsl.Input[dsl.Model]) -> str:
    return open(model.path).read() + model.metadata["ranks"]

@dsl.pipeline
def pipeline(note: str) -> str:
    job = custom_job.create_custom_training_job_from_component(train, replica_count=2)(note=note)
    judged = judge(model=job.outputs["model"])
    spec = {"image_uri": "alpine", "command": ["echo"], "args": [judged.output, ""]}
    pool = {"container_spec": spec, "machine_spec": {"machine_type": "e2-standard-4"}}
    custom_job.CustomTrainingJobOp(display_name=note, worker_pool_specs=[pool])
    return judged.output
"""


@pytest.mark.usefixtures("shared_environments")
def test_a_v1_file_runs_although_the_active_sdk_is_v2(cogway):
    done = cogway.run(cogway.write("old.py", V1), "-p", "loud=true")
    assert set(done.states.values()) == {"SUCCEEDED"}
    names = [step["name"] for step in done.steps.values()]
    assert (names.count("less"), names.count("train")) == (3, 2)
    assert (cogway.logs("bye"), cogway.logs("exit-handler-1/read")) == ("Succeeded\n", "kept\n")
    outputs = [step["outputs"] for step in done.steps.values() if step["name"] == "train"]
    assert [out["mlpipeline-metrics"]["metadata"] for out in outputs] == [
        {"score": 1.5},
        {"score": 6},
    ]

    broken = cogway.write("broken.py", V1.replace("count_down(rows)", "count_down(cols)"))
    assert "broken.py:36: NameError" in cogway.run(broken, status=2).stderr


@pytest.mark.usefixtures("shared_environments")
def test_googles_components_run_their_jobs_here(cogway):
    note = 'a "quoted"\\ line\nand {more}'
    done = cogway.run(cogway.write("jobs.py", JOBS), "-p", f"note={note}", "--fit")
    assert done.outputs == {"Output": note + "2"}
    assert cogway.logs("custom-training-job") == note + "2 \n"

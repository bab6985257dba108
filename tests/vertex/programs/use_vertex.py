"""Takes the SDK's transport. Runs beside its pipelines and `data`, which stands for gs://data."""

import json
import sys
from pathlib import Path

from checks import raises, run_checks, wait_until
from google.api_core import exceptions
from google.cloud import aiplatform as aip
from google.cloud.aiplatform.utils import resource_manager_utils

aip.init(project="demo", staging_bucket="gs://data/staging", api_transport=sys.argv[1])


def pipeline_job(name, script, **options):
    values = {"script": script}
    return aip.PipelineJob(name, "pipeline.yaml", name, parameter_values=values, **options)


def custom_job(name, script):
    container = {"image_uri": "trainer", "command": ["sh", "-c", script]}
    container["env"] = [{"name": "WANDB_API_KEY", "value": "not-a-real-key"}]
    pool = {"machine_spec": {"machine_type": "n1-standard-4"}, "container_spec": container}
    pools = [pool | {"replica_count": 1}] * 2
    return aip.CustomJob(name, pools, base_output_dir=f"gs://data/{name}")


def register(uri, **options):
    return aip.Model.upload(serving_container_image_uri="server", artifact_uri=uri, **options)


def upload(name, word, **options):
    folder = Path("data", name, word)
    folder.mkdir(parents=True)
    (folder / "word").write_text(word)
    return register(f"gs://{folder}", display_name=name, **options)


def check_task_details():
    job = pipeline_job("details", "echo 7", labels={"team": "a"})
    job.run()
    [task] = job.task_details
    assert (task.task_name, task.state.name) == ("step", "SUCCEEDED")
    assert dict(task.execution.metadata) == {"input:script": "echo 7", "output:number": 7}
    [model] = task.outputs["model"].artifacts
    assert model.uri.startswith("gs://data/staging/"), model.uri
    assert Path(model.uri.removeprefix("gs://")).exists()
    again = aip.PipelineJob.get(job.resource_name)
    assert again.gca_resource.runtime_config.parameter_values["script"] == "echo 7"
    assert [each.name for each in aip.PipelineJob.list('labels.team="a"')] == ["details"]
    with raises(exceptions.Conflict):
        pipeline_job("details", "echo 8").submit()
    job.delete()
    with raises(exceptions.NotFound):
        aip.PipelineJob.get("details")


def check_steps_know_the_project():
    code = "import google.auth; print(google.auth.default()[1])"
    script = f"{sys.executable} -c '{code}' >/gcs/data/project; echo 1"
    pipeline_job("project", script, location="europe-west4").run()
    assert Path("data/project").read_text() == "demo\n"
    assert resource_manager_utils.get_project_id("demo") == "demo"


def check_failed_pipeline():
    with raises(RuntimeError, "cogway show"):
        pipeline_job("fails", "exit 3").run()
    [task] = aip.PipelineJob.get("fails").task_details
    assert task.state.name == "FAILED" and "3" in task.error.message


def check_failure_policy():
    with raises(RuntimeError):
        aip.PipelineJob("fast", "branches.yaml", "fast", failure_policy="fast").run()
    states = {task.state.name for task in aip.PipelineJob.get("fast").task_details}
    assert states == {"FAILED", "SUCCEEDED", "NOT_TRIGGERED"}, states


def check_cancel():
    for job in (pipeline_job("slow", "sleep 600"), custom_job("slow", "sleep 600")):
        job.submit()
        wait_until(lambda job=job: job.state.name.endswith("RUNNING"))
        with raises(exceptions.BadRequest, "Cancel it first"):
            job.delete()
        job.cancel()
        wait_until(lambda job=job: job.state.name.endswith("CANCELLED"))
        assert [each.name for each in type(job).list('display_name="slow"')] == [job.name]
        job.delete()
        assert type(job).list('display_name="slow"') == []


def check_custom_job():
    script = 'echo "$AIP_MODEL_DIR $CLOUD_ML_JOB_ID ${#WANDB_API_KEY}" >/gcs/data/rank-$RANK'
    job = custom_job("ranks", script)
    job.run()
    for rank in "01":
        assert Path(f"data/rank-{rank}").read_text() == f"gs://data/ranks/model/ {job.name} 14\n"
    assert job.job_spec.base_output_directory.output_uri_prefix == "gs://data/ranks"


def check_versions_and_aliases():
    first = upload("versions", "one", model_id="versions", version_aliases=["old"])
    second = upload("versions", "two", parent_model="versions", is_default_version=False)
    assert (first.version_id, second.version_id, aip.Model("versions").version_id) == (
        "1",
        "2",
        "1",
    )
    with raises(exceptions.Conflict, "the model 'versions' exists"):
        aip.Endpoint.create("versions", endpoint_id="versions")
    registry = first.versioning_registry
    registry.add_version_aliases(["default", "best"], "2")
    registry.remove_version_aliases(["old"], "1")
    aliases = [sorted(version.version_aliases) for version in registry.list_versions()]
    assert aliases == [[], ["best", "default"]], aliases
    assert aip.Model("versions@best").uri == "gs://data/versions/two"
    assert aip.Model("versions").update(labels={"stage": "live"}).labels == {"stage": "live"}
    with raises(exceptions.BadRequest, "default"):
        registry.delete_version("2")
    registry.delete_version("1")
    with raises(exceptions.NotFound):
        aip.Model("versions@1")
    aip.Model("versions").delete()
    assert aip.Model.list('display_name="versions"') == []


def check_traffic():
    def answers():
        return {endpoint.predict(["x"]).predictions[0] for _ in range(40)}

    blue, green = upload("blue", "blue"), upload("green", "green")
    endpoint = blue.deploy(machine_type="n1-standard-2")
    endpoint.deploy(green, traffic_percentage=50)
    ids = {model.model: model.id for model in endpoint.list_models()}
    old, new = ids[blue.resource_name], ids[green.resource_name]
    assert endpoint.traffic_split == {old: 50, new: 50}
    assert answers() == {"blue x", "green x"}
    endpoint.update(display_name="colours", traffic_split={old: 0, new: 100})
    assert [each.name for each in aip.Endpoint.list("display_name=colours")] == [endpoint.name]
    assert answers() == {"green x"}
    with raises(exceptions.BadRequest, "Undeploy it first"):
        blue.delete()
    endpoint.undeploy(old)

    with raises(exceptions.GoogleAPICallError, "the weights are damaged"):
        endpoint.deploy(upload("broken", "crash"), traffic_percentage=100)
    raw = endpoint.raw_predict(json.dumps({"instances": [1]}), {"Content-Type": "application/json"})
    assert raw.json() == {"predictions": ["green 1"]}
    prediction = endpoint.predict(["x"], use_raw_predict=True)
    assert (prediction.deployed_model_id, prediction.model_version_id) == (new, "1")
    with raises(exceptions.BadRequest, "nothing to predict"):
        endpoint.predict([])
    endpoint.delete(force=True)
    assert aip.Endpoint.list("display_name=colours") == []


def check_an_operation_that_is_polled():
    endpoint = upload("slow", "slow").deploy(machine_type="n1-standard-2")
    assert endpoint.predict(["x"]).predictions == ["slow x"]
    endpoint.delete(force=True)


def check_refusals():
    with raises(exceptions.MethodNotImplemented, "tensorboards"):
        aip.Tensorboard.list()
    with raises(exceptions.MethodNotImplemented, "filter"):
        aip.Model.list("create_time>0")
    with raises(exceptions.BadRequest, "nothing at gs://data/absent"):
        register("gs://data/absent")
    with raises(exceptions.BadRequest, "cannot be an id"):
        register("gs://data", model_id="a/b")


run_checks(globals())

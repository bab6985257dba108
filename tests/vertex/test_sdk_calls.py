"""The calls that the published scripts do not make."""

import sys

import pytest
from harness import shell
from images import PROGRAMS, bucket, image, serving_image
from kfp import dsl
from stage import files_with


def run_checks(cogway, sdk, options, script, *arguments):
    command = sdk / "bin/python", "-B", PROGRAMS / script, *arguments
    result = cogway("exec", *options, "--", *command, status=None)
    assert result.status == 0, result.stdout + result.stderr[-2000:]


@pytest.mark.parametrize("transport", ["grpc", "rest"])
def test_jobs_models_and_endpoints(sdk, cogway, transport):
    ports = {"script": str, "number": dsl.OutputPath(int), "model": dsl.Output[dsl.Model]}
    step = shell("step", 'touch "$model"; eval "$script" >"$number"', **ports)

    @dsl.pipeline
    def branches():
        step(script="until [ -e /gcs/data/begun ]; do sleep 0.1; done; exit 1")
        slow = step(script="touch /gcs/data/begun; sleep 4; echo 1")
        step(script="echo 2").after(slow)

    cogway.compile(step)
    cogway.compile(branches, "branches.yaml")
    images = serving_image(cogway, "server"), image(cogway, "trainer", {})
    options = "--fit", "-j8", "--runtime=host", bucket(cogway, "data")[1], *images
    run_checks(cogway, sdk, options, "use_vertex.py", transport)
    assert files_with("not-a-real-key", cogway.home) == []


OLD_DEPLOY = """
from google.cloud import aiplatform
options = {"artifact_uri": "gs://data", "serving_container_image_uri": "server"}
endpoint = aiplatform.Model.upload(display_name="old", **options).deploy()
assert endpoint.predict(["x"]).predictions == ["slow x"]
endpoint.delete(force=True)
"""


def test_an_old_sdk_follows_operations(old_sdk, cogway):
    options = bucket(cogway, "data")[1], serving_image(cogway, "server")
    cogway.write("data/word", "slow")
    cogway("exec", *options, "--", old_sdk / "bin/python", "-c", OLD_DEPLOY)


def test_storage(sdk, cogway):
    run_checks(cogway, sdk, [bucket(cogway, "data")[1]], "use_storage.py")


def test_cached_input_has_a_uri_under_the_new_root(cogway):
    make = shell("make", 'echo made >"$model"', model=dsl.Output[dsl.Model])
    ports = {"model": dsl.Input[dsl.Model], "tag": str, "seen": dsl.OutputPath(str)}
    use = shell("use", 'cat "$model" && printf %s "$model" >"$seen"', **ports)

    @dsl.pipeline
    def pipeline(tag: str) -> str:
        return use(model=make().output, tag=tag).output

    runs = [
        cogway.run(pipeline, "--vertex=local", f"--root=gs://roots/{tag}", f"-ptag={tag}")
        for tag in "ab"
    ]
    assert runs[1].executed == {"use"}
    assert runs[1].outputs["Output"].startswith("/gcs/roots/b/")


def test_a_step_that_asked_the_registry_is_never_cached(cogway):
    fetch = f"""{sys.executable} -c 'import os, sys, urllib.request as web
web.urlopen(os.environ["COGWAY_SERVER"] + sys.argv[1])' "$route"; echo "$COGWAY_SERVER" """
    call = shell("call", fetch, route=str)

    @dsl.pipeline
    def pipeline():
        call(route="/storage/v1/b/data/o")
        call(route="/v1/projects/demo/locations/here/models")
        call(route="/v1/projects/demo/locations/here/endpoints")

    options = "--vertex=local", bucket(cogway, "data")[1]
    assert cogway.run(pipeline, *options).executed == {"call", "call-2", "call-3"}
    assert (cogway.home / "server.token").read_text() not in cogway.logs("call-2")
    assert cogway.run(pipeline, *options).executed == {"call-2", "call-3"}

"""Fixed paths, sidecars and custom jobs in containers."""

import os
import socket

import pytest
from kfp import dsl
from stage import chain, step
from workflows import (
    RENDEZVOUS,
    container,
    custom_job,
    dag,
    given,
    op,
    pool,
    result,
    task,
    workflow,
)


def run(cogway, pipeline, *arguments, **options):
    return cogway.run(pipeline, *arguments, runtime=None, **options)


@pytest.fixture
def with_network(stage, engine):
    arguments = [f"--volume={stage.folder}:{stage.folder}"]
    stage.configure(containers={"engine": engine.name, "arguments": arguments})


def test_fixed_paths_work_anywhere_and_for_any_user(cogway, stage):
    script = """mkdir -p /var/tmp/model/deep; echo weights >/var/tmp/model/deep/file
    ln -s deep/file /var/tmp/model/link
    df --output=size -m /dev/shm | tail -n1 | tr -d ' ' >/tmp/outputs/size/data"""
    main = {
        "securityContext": {"runAsUser": 1234},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "200Mi"}}]
    make = op("make", script, gives=["size"], main=main, volumes=volumes)
    make["outputs"]["artifacts"].append({"name": "model", "path": "/var/tmp/model"})
    script = 'echo "$size" $(cat /opt/model/link /tmp/inputs/text/data)'
    use = op("use", script, ["size"], main={"securityContext": {"runAsUser": 4321}})
    use["inputs"]["artifacts"] = [
        {"name": "model", "path": "/opt/model"},
        {"name": "text", "path": "/tmp/inputs/text/data", "raw": {"data": f"raw-{given('size')}"}},
    ]
    second = task("use", {"size": result("make", "size")}, ["make"])
    second["arguments"]["artifacts"] = [
        {"name": "model", "from": "{{tasks.make.outputs.artifacts.model}}"}
    ]
    done = run(cogway, workflow(cogway, make, use, dag("main", task("make"), second)))
    assert cogway.logs("use") == "200 weights raw-200\n"
    assert (
        os.stat(done.step("make")["outputs"]["model"]["uri"] + "/deep/file").st_uid == os.getuid()
    )


@pytest.mark.usefixtures("with_network")
def test_a_sidecar_shares_localhost_and_volumes_with_its_step(cogway, stage):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = f"import socket; client = socket.create_server(('127.0.0.1', {port})).accept()[0]"
    serve += "; client.send(open('/shared/page', 'rb').read())"
    fetch = (
        f"import socket; print(socket.create_connection(('localhost', {port})).recv(9).decode())"
    )
    work = op(
        "work",
        f'until python3 -c "{fetch}" >/tmp/outputs/page/data 2>/dev/null; do sleep 0.05; done',
        gives=["page"],
        main={"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]},
        volumes=[{"name": "shared", "emptyDir": {}}],
        initContainers=[container("first", "printf hello >/shared/page", mirrorVolumeMounts=True)],
        sidecars=[
            container(
                "server",
                f'python3 -c "{serve}"; hold',
                "echo flushed; exit",
                mirrorVolumeMounts=True,
            )
        ],
    )
    assert run(cogway, workflow(cogway, work)).step("work")["outputs"]["page"] == "hello"
    assert "[server] flushed\n" in cogway.logs("work")


@pytest.mark.usefixtures("with_network")
def test_the_replicas_of_a_job_reach_each_other_and_fail_together(cogway, stage):
    worker = RENDEZVOUS + "await release; [ $RANK = 1 ] || hold; exit 7"
    job = custom_job(pool(RENDEZVOUS + 'touch "$STAGE/release"; hold'), pool(worker, 2))
    assert "7 in workerpool1-0" in run(cogway, chain(job), status=1).stderr
    assert "[workerpool0-0] ring 0>1 1>2 2>0\n" in cogway.logs("job")


def test_a_job_runs_its_images_entrypoint_and_again_when_that_image_changes(cogway, stage, engine):
    def build(version):
        entrypoint = (
            'ENTRYPOINT ["/bin/sh", "-c", "cat /mnt/nfs/a/file >$0; printenv VERSION >>$0"]'
        )
        return engine.derive("localhost/testbed/job:1", entrypoint, f"ENV VERSION={version}")

    share = cogway.write("share/file", "version ").parent
    spec = {"image_uri": build(1), "args": ["/gcs/lab/out"]}
    mounts = [{"server": "files.invalid", "path": "/", "mount_point": "a"}]
    file = cogway.compile(chain(custom_job({"container_spec": spec, "nfs_mounts": mounts})))
    options = f"--bucket=gs://lab={stage.folder}", f"--nfs=files.invalid:/={share}"
    assert run(cogway, file, *options).executed == {"job"}
    assert run(cogway, file, *options).executed == set()
    build(2)
    run(cogway, file, *options)
    assert (stage.folder / "out").read_text() == "version 2\n"


@pytest.mark.parametrize("engine", ["podman"], indirect=True)
def test_an_image_that_an_earlier_step_pushes_is_pulled_after_it(cogway, stage, engine, registry):
    image = f"{registry}/{engine.name}/built:1"

    @dsl.pipeline
    def pipeline(version: int):
        built = step("build", "hold", image_uri=str, item=int)(image_uri=image, item=version)
        custom_job(pool('note version "$VERSION"', image=image))().after(built)

    for version in (1, 2):
        driver = cogway.start_run(pipeline, "-p", f"version={version}", runtime=None)
        stage.await_start(f"build{version}")
        engine.publish(image, f"ENV VERSION={version}")
        stage.release(f"build{version}")
        driver.wait()
    assert stage.notes("rank", "version") == ["1", "2"]

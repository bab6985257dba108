"""KFP v1 packages: volumes, sidecars, init containers and GPUs."""

import socket
from pathlib import Path

import pytest
import yaml
from stage import crash, is_alive
from workflows import container, dag, given, op, result, task, workflow

SHARED = [{"name": "shared", "emptyDir": {}}]
MOUNT = {"volumeMounts": [{"name": "shared", "mountPath": "/cogway-shared"}]}


def claim_op(name, action):
    manifest = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "{{workflow.name}}-data"},
        "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    paths = {"name": "{.metadata.name}", "size": "{.status.capacity.storage}", "manifest": "{}"}
    outputs = [{"name": key, "valueFrom": {"jsonPath": path}} for key, path in paths.items()]
    return {
        "name": name,
        "resource": {"action": action, "manifest": yaml.safe_dump(manifest)},
        "outputs": {"parameters": outputs if action == "create" else []},
    }


def test_a_claim_is_made_shared_and_deleted(cogway, stage):
    def user(name, script, **mount):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": given("claim")}}]
        mounts = [{"name": "data", "mountPath": "/cogway-data"} | mount]
        return op(name, script, ["claim", "size"], main={"volumeMounts": mounts}, volumes=volumes)

    passes = {"claim": result("create", "name"), "size": result("create", "size")}
    file = workflow(
        cogway,
        claim_op("create", "create"),
        user("write", 'mkdir /cogway-data/a; echo "$size" >/cogway-data/a/file'),
        user(
            "read",
            "cat /cogway-data/file; ! touch /cogway-data/new 2>/dev/null",
            subPath="a",
            readOnly=True,
        ),
        claim_op("delete", "delete"),
        dag(
            "main",
            task("create"),
            task("write", passes, ["create"]),
            task("read", passes, ["write"]),
            task("delete", after=["read"]),
        ),
    )
    for _ in range(2):
        assert cogway.run(file).executed == {"create", "write", "read", "delete"}
        assert cogway.logs("read") == "1Gi\n"
    assert list(cogway.home.glob("claims/*")) == []
    assert not Path("/cogway-data").exists()


def test_other_objects_take_a_cluster(cogway):
    resource = {"action": "create", "manifest": "kind: TFJob\nmetadata: {name: a}"}
    [error] = cogway.run(workflow(cogway, {"name": "job", "resource": resource}), status=2).errors
    assert (error["kind"], "create a TFJob" in error["message"]) == ("environment", True)


def test_the_compilers_own_deletion_never_calls_kubectl(cogway):
    command = ["kubectl", "delete", "TFJob", "a", "--ignore-not-found", "--output", "name"]
    deletion = {"image": "gcr.io/cloud-builders/kubectl", "command": command}
    [error] = cogway.check(workflow(cogway, {"name": "a", "container": deletion}), status=2).errors
    assert "delete a TFJob, which takes a Kubernetes cluster" in error["message"]


def test_an_empty_dir_lasts_for_one_attempt_and_shared_memory_is_a_tmpfs(cogway, stage):
    script = """note holds $(ls /cogway-shared); touch /cogway-shared/file
    note shm $(stat -f -c %T /dev/shm); [ $COGWAY_ATTEMPT = 2 ]"""
    mounts = [*MOUNT["volumeMounts"], {"name": "shm", "mountPath": "/dev/shm"}]
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    work = op(
        "work", script, main={"volumeMounts": mounts}, volumes=volumes, retryStrategy={"limit": 1}
    )
    cogway.run(workflow(cogway, work, volumes=SHARED))
    assert stage.notes("work", "holds") == ["", ""]
    assert stage.notes("work", "shm") == ["tmpfs", "tmpfs"]


def test_init_containers_go_first_and_a_sidecar_serves_until_the_end(cogway, stage):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    fetch = f"import urllib.request as u; print(u.build_opener(u.ProxyHandler({{}})).open('http://127.0.0.1:{port}/page').read().decode())"
    serve = f"cd /cogway-shared; exec python3 -m http.server -b 127.0.0.1 {port}"
    work = op(
        "work",
        f'until python3 -c "{fetch}" >/tmp/outputs/page/data 2>/dev/null; do sleep 0.05; done',
        gives=["page"],
        main=MOUNT,
        volumes=SHARED,
        initContainers=[
            container("one", "echo ready; printf a >/cogway-shared/page", mirrorVolumeMounts=True),
            container("two", "printf b >>/cogway-shared/page", **MOUNT),
        ],
        sidecars=[container("server", serve, mirrorVolumeMounts=True)],
    )
    file = workflow(cogway, work)
    assert cogway.run(file).step("work")["outputs"]["page"] == "ab"
    assert not is_alive(stage.await_start("server"))
    assert "[one] ready\n" in cogway.logs("work")
    assert any("same port" in finding["message"] for finding in cogway.check(file).json["findings"])

    assert cogway.run(file).executed == set()
    work["initContainers"][1]["command"][2] += "; printf c >>/cogway-shared/page"
    assert cogway.run(workflow(cogway, work)).step("work")["outputs"]["page"] == "abc"


@pytest.mark.parametrize("field", ["initContainers", "sidecars"])
def test_a_companion_that_fails_is_named(cogway, stage, field):
    file = workflow(cogway, op("work", "hold", **{field: [container("helper", "exit 3")]}))
    assert "3 in helper" in cogway.run(file, status=1).stderr
    assert field == "sidecars" or "work" not in stage.starts


def test_a_sidecar_gets_time_to_finish_and_outlives_the_driver(cogway, stage):
    sidecar = container("shipper", "hold", on_sigterm="note flushed; exit 1")
    driver = cogway.start_run(workflow(cogway, op("work", "hold", sidecars=[sidecar])))
    stage.await_start("work")
    stage.await_start("shipper")
    crash(driver)
    stage.release("work")
    cogway("resume", "last")
    assert stage.starts == {"work": 1, "shipper": 1}
    assert stage.notes("shipper", "flushed") == [""]


def test_gke_selectors_choose_the_gpu_model(cogway, stage):
    stage.configure(resources={"gpus": ["T4:1", "V100:2"]})
    script = 'note gpus "$CUDA_VISIBLE_DEVICES"'
    label = "cloud.google.com/gke-accelerator"
    fixed = op(
        "fixed",
        script,
        main={"resources": {"limits": {"nvidia.com/gpu": 2}}},
        nodeSelector={label: "nvidia-tesla-v100", "cloud.google.com/gke-preemptible": "true"},
    )
    patch = """{"nodeSelector": {"%s": "{{workflow.parameters.model}}"}, "containers":
      [{"name": "main",
        "resources": {"limits": {"{{workflow.parameters.kind}}": "{{workflow.parameters.n}}"}}}]}"""
    patched = op("patched", script, podSpecPatch=patch % label)
    file = workflow(
        cogway,
        fixed,
        patched,
        parameters={"model": "nvidia-tesla-t4", "n": "1", "kind": "nvidia.com/gpu"},
    )
    cogway.run(file)
    assert (stage.notes("fixed", "gpus"), stage.notes("patched", "gpus")) == (["1,2"], ["0"])
    [error] = cogway.check(file, "-p", "model=nvidia-tesla-a100", status=2).errors
    assert (error["step"], "A100" in error["message"]) == ("patched", True)


def test_variables_come_from_the_pod_and_expand_in_the_command(cogway, stage):
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "wandb"}}},
        {"name": "BOTH", "value": "$(POD)!"},
    ]
    script = 'echo "$(BOTH) {{pod.name}}! $KEY $PWD"'
    file = workflow(cogway, op("work", script, main={"env": env, "workingDir": "/cogway-work"}))
    assert "--secret KEY" in cogway.run(file, status=2).errors[0]["message"]
    cogway.run(file, "--secret", "KEY", env={"KEY": "hush-hush-1"})
    both, pod, key, folder = cogway.logs("work").split()
    assert (both, "hush" in key, folder) == (pod, False, "/cogway-work")

"""KFP v1 packages and Vertex custom jobs, in the form that their compilers give them."""

import json

import yaml
from kfp import dsl
from stage import PRELUDE

KFP = "pipelines.kubeflow.org/"


def container(name, script="", on_sigterm=None, **fields):
    """A container that enters its start in the ledger. Its script can use the stage's PRELUDE."""
    trap = "" if on_sigterm is None else f"on_term() {{ {on_sigterm}; }}; trap on_term TERM"
    # Kubernetes takes $$ for one $.
    command = ["sh", "-ec", PRELUDE.format(name=name, trap=trap).replace("$$", "$$$$") + script]
    return {"name": name, "image": "alpine", "command": command} | fields


def op(name, script="", takes=(), gives=(), main=None, **fields):
    """A template. Each input is a variable, and each output the file /tmp/outputs/NAME/data."""
    env = [{"name": key, "value": given(key)} for key in takes]
    paths = {key: f"/tmp/outputs/{key}/data" for key in gives}
    script = "".join(f"mkdir -p /tmp/outputs/{key}\n" for key in gives) + script
    return {
        "name": name,
        "container": container(name, script, **{"env": env} | (main or {})),
        "inputs": {"parameters": [{"name": key} for key in takes]},
        "outputs": {
            "parameters": [{"name": k, "valueFrom": {"path": path}} for k, path in paths.items()],
            "artifacts": [{"name": k, "path": path} for k, path in paths.items()],
        },
    } | fields


def dag(name, *tasks, takes=(), **fields):
    inputs = {"parameters": [{"name": key} for key in takes]}
    return {"name": name, "inputs": inputs, "dag": {"tasks": list(tasks)}} | fields


def task(name, passes=None, after=(), **fields):
    arguments = {"parameters": [{"name": k, "value": v} for k, v in (passes or {}).items()]}
    return {
        "name": name,
        "template": name,
        "dependencies": [*after],
        "arguments": arguments,
    } | fields


def given(name):
    return f"{{{{inputs.parameters.{name}}}}}"


def result(producer, name):
    return f"{{{{tasks.{producer}.outputs.parameters.{name}}}}}"


def workflow(cogway, *templates, parameters=None, **spec):
    """Writes a package that starts at the dag "main". Without one, all templates run at once."""
    if all(template["name"] != "main" for template in templates):
        templates += (dag("main", *(task(template["name"]) for template in templates)),)
    arguments = [{"name": name, "value": value} for name, value in (parameters or {}).items()]
    spec = {"entrypoint": "main", "arguments": {"parameters": arguments}} | spec
    document = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"generateName": "main-"},
        "spec": spec | {"templates": list(templates)},
    }
    return cogway.write("pipeline.yaml", yaml.safe_dump(document))


def pool(script, replicas=1, image="alpine", **fields):
    """A worker pool. In the ledger its replicas go by "rank0" and so on, or by "rank" if alone."""
    command = container("rank$RANK", script)["command"]
    spec = {"image_uri": image, "command": command}
    return {"replica_count": replicas, "container_spec": spec} | fields


def custom_job(*pools, name="job", **spec):
    """A component with the command line of CustomTrainingJobOp."""
    payload = {"display_name": name, "job_spec": {"worker_pool_specs": pools} | spec}
    launcher = "google_cloud_pipeline_components.container.v1.custom_job.launcher"

    def component(gcp_resources: dsl.OutputPath(str)):
        return dsl.ContainerSpec(
            "registry.invalid/google-cloud-pipeline-components:2.22.0",
            ["python3", "-u", "-m", launcher],
            [
                *("--type", "CustomJob", "--payload", json.dumps(payload)),
                *("--project", "lab", "--location", "europe-west4"),
                *("--gcp_resources", gcp_resources),
            ],
        )

    component.__name__ = name
    return dsl.container_component(component)


# Each rank listens at its address in CLUSTER_SPEC, and rank 0 gathers from all at MASTER_ADDR.
RENDEZVOUS = """python3 - <<'END'
import json, os, socket, time

def connect(host, port):
    while True:
        try:
            return socket.create_connection((host, int(port)))
        except ConnectionRefusedError:
            time.sleep(0.02)

spec = json.loads(os.environ["CLUSTER_SPEC"])
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
addresses = [address.split(":") for pool in spec["cluster"].values() for address in pool]
host, port = spec["cluster"][spec["task"]["type"]][spec["task"]["index"]].split(":")
own = socket.create_server((host, int(port)))
connect(*addresses[(rank + 1) % size]).sendall(b"%d" % rank)
heard = own.accept()[0].recv(9).decode()
master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if rank == 0:
    server = socket.create_server(master)
    others = [server.accept()[0].recv(9).decode() for _ in range(size - 1)]
    print("ring", *sorted([f"{heard}>0", *others]))
else:
    connect(*master).sendall(f"{heard}>{rank}".encode())
END
"""

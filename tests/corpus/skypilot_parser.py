"""Prints how the skypilot package reads some files. It runs in that package's environment.

Its argument is JSON: the variables to pass, by file.
"""

import json
import math
import sys

from sky.utils import dag_utils


def amount(text):
    return float(str(text or 0).rstrip("+"))


def candidate(resources):
    model, count = next(iter((resources.accelerators or {"": 0}).items()))
    return {
        "image": resources.extract_docker_image() or "default",
        "cpus": amount(resources.cpus),
        "memory": round(amount(resources.memory) * 2**30),
        "gpus": math.ceil(count),
        "gpu_model": model,
        "cloud": str(resources.cloud or "").lower(),
        "spot": resources.use_spot,
    }


def storage(mount):
    is_uri = "://" in str(mount.source)
    return {
        "mode": mount.mode.value,
        "bucket": mount.source if is_uri else mount.name,
        "uploads": [] if is_uri or not mount.source else mount.source,
    }


def reading(task):
    recovery = next(iter(task.resources)).job_recovery or {}
    return {
        "name": task.name,
        "nodes": task.num_nodes,
        "setup": task.setup,
        "run": task.run,
        "envs": task.envs,
        "secrets": list(task.secrets),
        "workdir": task.workdir,
        "copies": task.file_mounts or {},
        "buckets": {path: storage(mount) for path, mount in task.storage_mounts.items()},
        "volumes": task.volumes,
        "candidates": [candidate(resources) for resources in task.resources],
        "is_ordered": isinstance(task.resources, list),
        "retries": recovery.get("max_restarts_on_errors", 0),
    }


def tasks_in(file, variables):
    try:
        pairs = list(variables.items())
        secrets = [pair for pair in pairs if pair[0].endswith("_TOKEN")]
        dag = dag_utils.load_chain_dag_from_yaml(file, pairs, secrets)
        return [reading(task) for task in dag.tasks]
    except Exception as error:
        return repr(error)


print(json.dumps({file: tasks_in(file, given) for file, given in json.loads(sys.argv[1]).items()}))

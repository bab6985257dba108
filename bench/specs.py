"""Writes KFP v2 specs in the compiler's layout, at sizes where the compiler itself is slow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

Json = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """A task's share of each of the spec's three sections."""

    task: Json
    component: Json
    container: Json


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        # The compiler repeats itself in full; aliases would make the file cheaper to read.
        return True


def spec_of(steps: dict[str, Step]) -> Json:
    """Like the compiler, gives every task a component and an executor of its own."""
    tasks, components, executors = {}, {}, {}
    for name, step in steps.items():
        tasks[name] = task_of(name, {"cachingOptions": {"enableCache": True}, **step.task})
        components[f"comp-{name}"] = {**step.component, "executorLabel": f"exec-{name}"}
        executors[f"exec-{name}"] = {"container": step.container}
    return {
        "pipelineInfo": {"name": "bench"},
        "schemaVersion": "2.1.0",
        "root": {"dag": {"tasks": tasks}},
        "components": components,
        "deploymentSpec": {"executors": executors},
    }


def task_of(name: str, fields: Json) -> Json:
    return {**fields, "componentRef": {"name": f"comp-{name}"}, "taskInfo": {"name": name}}


def to_yaml(spec: Json) -> str:
    return yaml.dump(spec, Dumper=_Dumper)


def write_spec(spec: Json, path: Path) -> Path:
    path.write_text(to_yaml(spec))
    return path

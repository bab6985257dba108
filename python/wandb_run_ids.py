"""Gives each `wandb.init()` of a step its own run id, which is the same in every attempt.

It is loaded as `sitecustomize`. The first call keeps $WANDB_RUN_ID, and call N gets that id with
"-N" appended, whichever of the step's processes makes it.
"""

from __future__ import annotations

import importlib.machinery
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

STEP_ID = os.environ.get("COGWAY_STEP_ID", "")
RANK = os.environ.get("COGWAY_WANDB_RANK")
FIRST_RUN_ID = f"{STEP_ID}-rank{RANK}" if RANK else STEP_ID
# Read now, since a program may change TMPDIR for its children.
COUNTER_PREFIX = os.path.join(
    os.environ.get("TMPDIR", "/tmp"),
    f".cogway-wandb-{os.environ.get('COGWAY_ATTEMPT_ID')}-{FIRST_RUN_ID}",
)


def allocate_run_id() -> str:
    number = 1
    while True:
        try:
            os.mkdir(f"{COUNTER_PREFIX}-{number}")
        except FileExistsError:
            number += 1
        else:
            return FIRST_RUN_ID if number == 1 else f"{FIRST_RUN_ID}-{number}"


def selects_run(arguments: dict[str, Any]) -> bool:
    """Whether the caller, a sweep agent or the user's variables have chosen the run."""
    settings = arguments.get("settings") or {}
    fields = settings if isinstance(settings, dict) else vars(settings)
    return (
        os.environ.get("WANDB_RUN_ID") != STEP_ID
        or any(arguments.get(name) for name in ("id", "resume_from"))
        or any(fields.get(name) for name in ("run_id", "resume_from"))
        or arguments.get("resume") == "must"
    )


def patch_init(wandb: Any) -> None:
    import contextlib
    import functools
    import inspect

    original = getattr(wandb, "init", None)
    if original is None:
        return

    @functools.wraps(original)
    def init(*args: Any, **kwargs: Any) -> Any:
        if not selects_run(inspect.signature(original).bind(*args, **kwargs).arguments):
            with contextlib.suppress(OSError):
                kwargs["id"] = allocate_run_id()
        return original(*args, **kwargs)

    wandb.init = init


class WandbFinder:
    """Finds `wandb` as the other finders do, and patches it once it has been imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "wandb":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            patch_init(module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def load_shadowed_module() -> None:
    """Runs the next sitecustomize on the path, if there is one."""
    entries = [os.path.abspath(entry) for entry in sys.path]
    later = entries[entries.index(os.path.dirname(os.path.abspath(__file__))) + 1 :]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        module = ModuleType("sitecustomize")
        module.__file__ = spec.origin
        spec.loader.exec_module(module)


sys.meta_path.insert(0, WandbFinder())
load_shadowed_module()

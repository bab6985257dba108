"""Installs the guards against submissions and uploads in this process and in its descendants.

A child gets wrappers of the Cloud SDK's programs on its PATH and, if it is Python, this module as
its sitecustomize. `os.environ` is not changed, since a pipeline may copy values from it.
"""

from __future__ import annotations

import importlib.machinery
import inspect
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import cogway_command_guard
from cogway_command_guard import (
    GUARD_DIRECTORY,
    INTERPRETER_WRAPPER,
    PROGRAMS,
    SEARCH_PATHS,
    add_guard_variables,
)
from cogway_library_guard import patch_libraries

PROGRAM_NAME = f"(?:{'|'.join(PROGRAMS)})"
PROGRAM_PATH = rf"""(?<![^\s;&|()`'"=])[^\s;&|()`'"=<>]*/{PROGRAM_NAME}(?![^\s;&|()`'"<>])"""
QUOTED_PROGRAM_PATH = rf"""(?<=["'])[^"'\n]*/{PROGRAM_NAME}(?=["'])"""
# These may reset PATH before they search it.
PATH_RESET = r"\b(?:sudo|env|PATH=\S*)\s+(?:(?:-u\s+\w+|-\S*|\w+=\S*)\s+)*"
AFTER_PATH_RESET = rf"({PATH_RESET})({PROGRAM_NAME})(?=\s)"


def write_wrapper(path: str, program: str) -> str:
    command = shlex.join([sys.executable, "-I", "-S", cogway_command_guard.__file__, program])
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as wrapper:
        wrapper.write(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
    os.chmod(path, 0o755)
    return path


def wrap_program(word: str, working_directory: str) -> str:
    """The path of a wrapper if `word` is the path of one of PROGRAMS, and otherwise `word`."""
    name = os.path.basename(word)
    if name not in PROGRAMS or name == word or word.startswith(GUARD_DIRECTORY):
        return word
    path = os.path.join(working_directory, os.path.expanduser(os.path.expandvars(word)))
    if not os.path.isfile(path) or not os.access(path, os.X_OK):
        return word
    directory = tempfile.mkdtemp(dir=GUARD_DIRECTORY)
    return write_wrapper(os.path.join(directory, name), os.path.abspath(path))


def rewrite_argument(argument: Any, working_directory: str = ".") -> str:
    """`argument` is a word of a command, or shell code."""
    text = wrap_program(os.fsdecode(argument), working_directory)
    if not any(program in text for program in PROGRAMS):
        return text
    for pattern in (QUOTED_PROGRAM_PATH, PROGRAM_PATH):
        text = re.sub(pattern, lambda match: wrap_program(match[0], working_directory), text)
    return re.sub(AFTER_PATH_RESET, lambda m: f"{m[1]}{SEARCH_PATHS['PATH']}/{m[2]}", text)


def rewrite_command(command: Any, working_directory: str = ".") -> Any:
    if isinstance(command, (str, bytes, os.PathLike)):
        return rewrite_argument(command, working_directory)
    words = [rewrite_argument(word, working_directory) for word in command]
    for index, word in enumerate(words):
        if word in PROGRAMS and re.search(PATH_RESET + "$", " ".join([*words[:index], ""])):
            words[index] = os.path.join(SEARCH_PATHS["PATH"], word)
    return words


def build_child_environment(environment: Mapping[Any, Any] | None = None) -> dict[str, str]:
    variables = os.environ if environment is None else environment
    return add_guard_variables({os.fsdecode(k): os.fsdecode(v) for k, v in variables.items()})


def export_guard_variables() -> None:
    """For children that inherit the C library's environment, which putenv alone changes."""
    for name, value in build_child_environment().items():
        os.putenv(name, value)


def patch_process_creation() -> None:
    initialize, system, execve = subprocess.Popen.__init__, os.system, os.execve

    def guarded_initialize(*arguments: Any, **options: Any) -> None:
        call = inspect.signature(initialize).bind(*arguments, **options)
        values = call.arguments
        for name in ("args", "executable"):
            if values.get(name) is not None:
                values[name] = rewrite_command(values[name], os.fsdecode(values.get("cwd") or "."))
        values["env"] = build_child_environment(values.get("env"))
        initialize(*call.args, **call.kwargs)

    def guarded_system(command: Any) -> int:
        export_guard_variables()
        return system(rewrite_argument(command))

    def guard_exec(original: Any) -> Any:
        def guarded(path: Any, argv: Any, env: Any = None, **options: Any) -> Any:
            export_guard_variables()
            program = path if isinstance(path, int) else rewrite_argument(path)
            return original(program, rewrite_command(argv), build_child_environment(env), **options)

        return guarded

    subprocess.Popen.__init__ = guarded_initialize  # type: ignore[method-assign]
    # The other exec and spawn functions of `os` call these.
    vars(os).update(
        system=guarded_system,
        execv=guard_exec(execve),
        execve=guard_exec(execve),
        posix_spawn=guard_exec(os.posix_spawn),
        posix_spawnp=guard_exec(os.posix_spawnp),
    )


def install_in_child() -> None:
    patch_libraries()
    patch_process_creation()
    other_directories = [entry for entry in sys.path if entry != GUARD_DIRECTORY]
    shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize", other_directories)
    if shadowed is not None and shadowed.loader is not None:
        module = ModuleType("sitecustomize")
        module.__file__ = shadowed.origin
        shadowed.loader.exec_module(module)


def install() -> None:
    for program in PROGRAMS:
        write_wrapper(os.path.join(SEARCH_PATHS["PATH"], program), program)
    write_wrapper(INTERPRETER_WRAPPER, "python")
    with open(os.path.join(GUARD_DIRECTORY, "sitecustomize.py"), "w", encoding="utf-8") as module:
        # A child may run an older Python than the guard supports.
        module.write(
            "import sys\nif sys.version_info >= (3, 8):\n"
            f"    import {__name__}\n    {__name__}.install_in_child()\n"
        )
    export_guard_variables()
    patch_libraries()
    patch_process_creation()

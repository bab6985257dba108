"""Compiles a pipeline with the KFP SDK of the interpreter that runs this file.

Usage: python3 -c THIS_TEXT FILE NAME OUTPUT MAJOR. NAME may be empty, and so may MAJOR, the
version of the SDK that the file needs. The cogway_*_guard modules are in the directory of OUTPUT.
"""

from __future__ import annotations

import ast
import difflib
import importlib.util
import inspect
import os
import symtable
import sys
import threading
import traceback
from types import ModuleType
from typing import Any, Callable

NO_SDK = 3  # Tells Cogway to try an SDK of its own.


class Refusal(Exception):
    """The file runs, but does not say which pipeline is meant."""


class StopLoading(BaseException):
    """The script has reached its submission."""


def has_later_definitions(source: bytes, line: int, name: str, namespace: dict[str, Any]) -> bool:
    """Whether code from `line` on defines a pipeline, `name`, or a global that a function lacks."""
    required_names = {name}
    scopes = symtable.symtable(importlib.util.decode_source(source), "", "exec").get_children()
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        global_names = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
        required_names |= global_names - namespace.keys()
    nodes: list[Any] = list(ast.parse(source).body)
    while nodes:
        node = nodes.pop()
        is_function = isinstance(node, ast.FunctionDef)
        is_later = getattr(node, "end_lineno", 0) >= line
        if is_later and is_function:
            decorators = "".join(map(ast.dump, node.decorator_list))
            if node.name in required_names or "pipeline" in decorators:
                return True
        elif is_later and isinstance(node, (ast.Import, ast.ImportFrom)):
            if required_names & {alias.asname or alias.name for alias in node.names}:
                return True
        elif is_later and isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store) and node.id in required_names:
                return True
        elif not is_function:
            nodes += ast.iter_child_nodes(node)
    return False


def load(path: str, name: str, is_pipeline: Callable[[Any], bool]) -> ModuleType:
    """Executes the file up to its end, or to a submission that follows its definitions."""
    import cogway_library_guard as guard
    from cogway_command_guard import SKIP_LOG

    # As `python FILE` would, but not as __main__, whose block may submit the pipeline elsewhere.
    sys.path[0] = os.path.dirname(os.path.abspath(path))
    sys.argv = [path]
    stem = os.path.splitext(os.path.basename(path))[0]
    module = ModuleType(stem if stem not in sys.modules else f"_pipeline_{stem}")
    module.__file__ = os.path.abspath(path)
    sys.modules[module.__name__] = module
    with open(path, "rb") as file:
        source = file.read()
    code = compile(source, module.__file__, "exec", dont_inherit=True)
    namespace, loader_thread = vars(module), (os.getpid(), threading.get_ident())

    def is_complete(frames: Any) -> bool:
        line = next((line for frame, line in frames if frame.f_code is code), 0)
        is_defined = name in namespace or any(map(is_pipeline, list(namespace.values())))
        return is_defined and not has_later_definitions(source, line, name, namespace)

    def stop_if_complete() -> None:
        is_loader = (os.getpid(), threading.get_ident()) == loader_thread
        if is_loader and is_complete(traceback.walk_stack(sys._getframe())):
            guard.on_submission = None  # A retry loop with a bare `except` must still end.
            raise StopLoading

    guard.on_submission = stop_if_complete
    try:
        exec(code, namespace)
    except StopLoading:
        pass
    except (Exception, SystemExit, guard.SkippedResultError) as error:
        # What follows a skipped call may depend on its effect.
        if not os.path.exists(SKIP_LOG) or not is_complete(traceback.walk_tb(error.__traceback__)):
            raise
        print(f"loading stopped at {describe(error, path).splitlines()[0]}")
    finally:
        guard.on_submission = None
    return module


def is_used_by(inner: Any, outer: Any) -> bool:
    tasks = inner.pipeline_spec.root.dag.tasks
    return inner is not outer and any(
        key.startswith(f"comp-{inner.name}") and set(component.dag.tasks) == set(tasks)
        for key, component in outer.pipeline_spec.components.items()
    )


def pick(found: dict[str, Any], candidates: dict[str, Any], path: str, wanted: str) -> Any:
    if wanted:
        for name, value in found.items():
            if wanted in (name, getattr(value, "name", name)):
                return value
        near = difflib.get_close_matches(wanted, found, n=1)
        hint = f"Did you mean '{near[0]}'?" if near else f"It has: {', '.join(found) or 'none'}"
        raise Refusal(f"{path}: has no pipeline '{wanted}'. {hint}")
    if len({id(value) for value in candidates.values()}) == 1:
        return next(iter(candidates.values()))
    if not candidates:
        raise Refusal(f"{path}: defines no pipeline. Put a @dsl.pipeline function at its top level")
    raise Refusal(
        f"{path}: defines several pipelines: {', '.join(candidates)}. "
        f"Choose one, as in {path}:{next(iter(candidates))}"
    )


def compile_v1(path: str, wanted: str, output: str) -> None:
    from kfp.dsl import _pipeline

    # A pipeline stays a plain function there, and only this hook tells it from the others.
    pipelines: list[Any] = []
    _pipeline._pipeline_decorator_handler = pipelines.append
    module = load(path, wanted, lambda value: any(value is pipeline for pipeline in pipelines))
    functions = {name: value for name, value in vars(module).items() if inspect.isfunction(value)}
    decorated = {name: value for name, value in functions.items() if value in pipelines}
    pipeline = pick(functions, decorated, path, wanted)
    with open(path, "rb") as source:
        is_v2 = b"kfp.v2" in source.read()
    compiler = importlib.import_module("kfp.v2.compiler" if is_v2 else "kfp.compiler")
    package = output + (".json" if is_v2 else "")
    compiler.Compiler().compile(pipeline, package)
    os.rename(package, output)


def compile_v2(path: str, wanted: str, output: str) -> None:
    from kfp import compiler, dsl
    from kfp.dsl.graph_component import GraphComponent

    module = load(path, wanted, lambda value: isinstance(value, GraphComponent))
    found = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, dsl.base_component.BaseComponent)
    }
    pipelines = {name: value for name, value in found.items() if isinstance(value, GraphComponent)}
    own = {
        name: value
        for name, value in pipelines.items()
        if value.pipeline_func.__module__ == module.__name__
    } or pipelines
    outermost = {
        name: value
        for name, value in own.items()
        if not any(is_used_by(value, other) for other in own.values())
    }
    compiler.Compiler().compile(pick(found, outermost or own or found, path, wanted), output)


def describe(error: BaseException, path: str) -> str:
    """Names the last place in the user's own code, since the SDK's frames do not help."""
    from cogway_command_guard import GUARD_DIRECTORY
    from cogway_library_guard import SkippedResultError

    place, code = path, ""
    standard_library = os.path.dirname(os.__file__)
    for frame in traceback.extract_tb(error.__traceback__):
        is_library = "-packages" in frame.filename or frame.filename.startswith(
            (GUARD_DIRECTORY, standard_library)
        )
        if os.path.exists(frame.filename) and not is_library:
            place, code = f"{os.path.relpath(frame.filename)}:{frame.lineno}", frame.line or ""
    cause = str(error)
    if isinstance(error, SyntaxError):
        place = f"{os.path.relpath(error.filename or path)}:{error.lineno}"
        code, cause = (error.text or "").strip(), error.msg
    if isinstance(error, SystemExit):
        cause = "it exits when imported. Put its script part under `if __name__ == '__main__':`"
    if isinstance(error, SkippedResultError):
        cause = (
            f"it needs the result of {error}, which loading skips. "
            "Put the call under `if __name__ == '__main__':`"
        )
    if isinstance(error, ModuleNotFoundError):
        cause += ". Activate a Python environment that has it, and kfp"
    return f"{place}: {type(error).__name__}: {cause}" + (f"\n    {code}" if code else "")


def lacks_extension(error: ImportError) -> bool:
    """Whether what is missing is one of the SDK's companions, which Cogway's own has."""
    is_kubernetes = error.name == "kfp" and "'kubernetes'" in str(error)
    return is_kubernetes or error.name in ("kfp.kubernetes", "google_cloud_pipeline_components")


def main(path: str, wanted: str, output: str, major: str) -> int:
    del sys.path[0]  # The current folder, which `-c` puts there.
    if importlib.util.find_spec("kfp") is None:
        return NO_SDK
    try:
        import kfp
    except ImportError:
        return NO_SDK
    is_v1 = kfp.__version__.startswith(("0.", "1."))
    if major == ("2" if is_v1 else "1"):
        return NO_SDK
    sys.path.insert(0, os.path.dirname(output))
    from cogway_library_guard import SkippedResultError
    from cogway_load_guard import install

    sys.path[0] = ""
    install()
    # Python takes cached bytecode for current if a module was edited within the same second.
    sys.dont_write_bytecode = True
    try:
        (compile_v1 if is_v1 else compile_v2)(path, wanted, output)
    except (Exception, SystemExit, SkippedResultError) as error:
        message = str(error) if isinstance(error, Refusal) else describe(error, path)
        with open(output + ".error", "w", encoding="utf-8") as complaint:
            complaint.write(message)
        return NO_SDK if isinstance(error, ImportError) and lacks_extension(error) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

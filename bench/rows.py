"""The benchmarks: each row's work, peer and goal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench import (
    artifacts,
    contenders,
    history,
    idle,
    observation,
    page,
    python_pipelines,
    served,
    shapes,
    shell_pipelines,
    workflow_peers,
)
from bench.goals import FasterThanPeer, Goal, Idle, Under, WithinPeer
from bench.measure import Contender
from bench.shell_pipelines import Graph


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    # Writes the inputs into an empty folder; returns Cogway, then its peer if it has one.
    prepare: Callable[[Path], list[Contender]]
    goal: Goal
    repeats: int = 5
    needs_bucket: bool = False


def _shell(graph: Graph, folder: Path) -> list[Contender]:
    return [
        contenders.cogway_run(shell_pipelines.write_for_cogway(graph, folder), graph.steps),
        contenders.ninja(shell_pipelines.write_for_ninja(graph, folder), graph.steps),
    ]


def _shell_beside(
    peer: Callable[[Graph, Path], Contender], graph: Graph, folder: Path
) -> list[Contender]:
    return [_shell(graph, folder)[0], peer(graph, folder)]


def _all_cached(
    write: Callable[[Graph, Path], Path], graph: Graph, folder: Path
) -> list[Contender]:
    spec = write(graph, folder)
    return [
        contenders.cogway_run(spec, graph.steps, cached=True),
        contenders.idle_ninja(shell_pipelines.write_for_ninja(graph, folder)),
    ]


def _loops(items: int, fewer_items: int, folder: Path) -> list[Contender]:
    large, small = (
        contenders.cogway_run(shell_pipelines.write_loop(count, folder), count)
        for count in (items, fewer_items)
    )
    return [large, replace(small, name=f"Cogway's own {fewer_items:,}")]


def _tenfold(shape: shapes.Shape, size: int, folder: Path) -> list[Contender]:
    (folder / "small").mkdir()
    small = contenders.cogway_run(*shape(size // 10, folder / "small"))
    return [contenders.cogway_run(*shape(size, folder)), replace(small, name="a tenth of it")]


def _cached(steps: int, folder: Path) -> list[Contender]:
    return [contenders.cogway_run(python_pipelines.write_chain(steps, folder), steps, cached=True)]


def _python(steps: int, folder: Path) -> list[Contender]:
    # Cogway gets the component as users write it; kfp.local is spared its `pip install kfp`.
    usual = python_pipelines.write_fan_out(steps, folder)
    without_pip = python_pipelines.write_fan_out(steps, folder, installs_sdk=False)
    return [contenders.cogway_run(usual, steps), contenders.kfp_local(without_pip, steps)]


def _python_chain(steps: int, folder: Path) -> list[Contender]:
    usual = python_pipelines.write_chain(steps, folder)
    without_pip = python_pipelines.write_chain(steps, folder, installs_sdk=False)
    return [contenders.cogway_run(usual, steps), contenders.kfp_local(without_pip, steps)]


def _python_packages(steps: int, folder: Path) -> list[Contender]:
    spec = python_pipelines.write_with_packages(steps, folder)
    return [
        contenders.cogway_run(spec, steps),
        contenders.kfp_local(spec, steps, with_defaults=True),
    ]


def _check(size_bytes: int, folder: Path) -> list[Contender]:
    spec, steps = python_pipelines.write_large(size_bytes, folder)
    return [contenders.cogway_check(spec, steps), contenders.sdk_load(spec, steps)]


def _served(
    work: Callable[[Path, int], Contender], runs: int, fewer_runs: int, folder: Path
) -> list[Contender]:
    spec = shell_pipelines.write_for_cogway(Graph(1), folder)
    return [work(spec, runs), work(spec, fewer_runs)]


_FAN_OUT, _CHAIN = Graph(2000), Graph(2000, chained=True)
_LARGE = partial(artifacts.write_file, 10)
_MANY = partial(artifacts.write_files, 100_000)

ROWS = [
    Row("python-one", "1 Python step", partial(_python, 1), FasterThanPeer(4), repeats=11),
    Row("python-fan-out", "100 Python steps, fan-out", partial(_python, 100), FasterThanPeer(5)),
    Row(
        "python-chain",
        "100 Python steps, chain",
        partial(_python_chain, 100),
        FasterThanPeer(5),
        repeats=3,
    ),
    Row(
        "python-packages",
        "10 Python steps with packages, second run",
        partial(_python_packages, 10),
        FasterThanPeer(50),
        repeats=1,
    ),
    Row("shell-fan-out", "2,000 shell steps, fan-out", partial(_shell, _FAN_OUT), WithinPeer(2)),
    Row("shell-chain", "2,000 shell steps, chain", partial(_shell, _CHAIN), WithinPeer(2)),
    Row(
        "shell-artifacts",
        "500 shell steps that pass a file on",
        partial(_shell, Graph(500, chained=True, artifacts=True)),
        WithinPeer(),
    ),
    Row(
        "observed-shell",
        "2,000 shell steps, fan-out",
        partial(observation.prepare_shell_steps, _FAN_OUT),
        WithinPeer(1.1),
    ),
    Row(
        "observed-python",
        "100 Python steps, fan-out",
        partial(observation.prepare_python_steps, 100),
        WithinPeer(1.1),
    ),
    Row(
        "observed-pytorch",
        "1 step that trains a small GPT-2",
        observation.prepare_pytorch_step,
        WithinPeer(1.03),
    ),
    *(
        Row(
            f"{peer.__name__}-{shape}",
            f"{steps:,} shell steps, {shape}",
            partial(_shell_beside, peer, replace(graph, steps=steps)),
            FasterThanPeer(10),
        )
        # Metaflow would need many minutes for each whole graph.
        for peer, steps in ((workflow_peers.snakemake, 2000), (workflow_peers.metaflow, 100))
        for shape, graph in (("fan-out", _FAN_OUT), ("chain", _CHAIN))
    ),
    Row(
        "cached-python",
        "100 Python steps, all cached",
        partial(_cached, 100),
        Under(50),
        repeats=11,
    ),
    Row(
        "cached-loop",
        "10,000 shell steps in a loop, all cached",
        partial(
            _all_cached,
            lambda graph, folder: shell_pipelines.write_loop(graph.steps, folder),
            Graph(10_000),
        ),
        WithinPeer(10),
        repeats=9,
    ),
    Row(
        "cached-tasks",
        "The same as separate tasks, in a 5 MB spec",
        partial(_all_cached, shell_pipelines.write_for_cogway, Graph(10_000)),
        WithinPeer(10),
        repeats=9,
    ),
    Row(
        "loop",
        "ParallelFor of 100,000 shell steps",
        partial(_loops, 100_000, 10_000),
        WithinPeer(12, megabytes=300),
        repeats=1,
    ),
    Row(
        "artifact-large",
        "A 10 GB artifact, passed on",
        partial(artifacts.handover, _LARGE),
        WithinPeer(1.3),
        repeats=3,
    ),
    Row(
        "artifact-many",
        "An artifact of 100,000 files, passed on",
        partial(artifacts.handover, _MANY),
        WithinPeer(1.3),
        repeats=3,
    ),
    Row(
        "artifact-large-again",
        "The 10 GB, cached",
        partial(artifacts.unchanged, _LARGE),
        WithinPeer(0.5),
        repeats=3,
    ),
    Row(
        "artifact-many-again",
        "The 100,000 files, cached",
        partial(artifacts.unchanged, _MANY),
        WithinPeer(0.5),
        repeats=3,
    ),
    Row(
        "bucket-upload",
        "2 GB to S3",
        partial(artifacts.upload, 2),
        WithinPeer(1.15),
        repeats=3,
        needs_bucket=True,
    ),
    Row(
        "bucket-download",
        "2 GB from S3",
        partial(artifacts.download, 2),
        WithinPeer(1.15),
        repeats=3,
        needs_bucket=True,
    ),
    *(
        Row(
            f"history-{name}",
            f"{work}, with 100,000 stored runs",
            partial(history.beside_fewer, look, 100_000, 100),
            WithinPeer(2),
        )
        for name, work, look in (
            ("runs", "`runs`", history.runs),
            ("show", "`show`", history.show),
            ("kfp", "KFP's list", history.kfp_list),
            ("vertex", "Vertex's list", history.vertex_list),
            ("page", "The page's list", history.page_list),
        )
    ),
    *(
        Row(
            f"shape-{name}",
            work.format(size),
            partial(_tenfold, shape, size),
            WithinPeer(12),
            repeats=3,
        )
        for name, work, shape, size in (
            ("nested", "{:,} steps, 30 pipelines deep", shapes.nested, 2000),
            ("collected", "{:,} artifacts, collected", shapes.collected, 2000),
            ("parameter", "A parameter of {:,} kB, through 5 steps", shapes.large_parameter, 5000),
            ("kfp-v1", "{:,} steps of KFP v1", shapes.kfp_v1, 500),
            ("skypilot", "{:,} SkyPilot tasks", shapes.skypilot, 100),
        )
    ),
    Row("idle-shell", "Each second of a sleeping shell step", idle.shell_step, Idle(0.1, 30)),
    Row("idle-python", "The same of a Python step", idle.python_step, Idle(0.1, 30)),
    Row(
        "check",
        "`check` on a 5 MB spec",
        partial(_check, 5_000_000),
        FasterThanPeer(20),
        repeats=3,
    ),
    Row(
        "serve-proxy",
        "The median time that an endpoint adds to a request",
        served.proxies,
        Under(0.3),
    ),
    Row(
        "serve-submit",
        "1,000 one-step runs through the API, to their end",
        partial(_served, served.submissions, 1000, 100),
        WithinPeer(12),
        repeats=3,
    ),
    Row("page-loop", "The graph of a loop of 10,000 steps", page.loop, Under(1000)),
    Row("page-tasks", "The graph of 10,000 separate tasks", page.tasks, Under(1000)),
    Row("page-timeline", "The timeline of 10,000 steps", page.timeline, Under(1000)),
    Row("page-log", "The end of a 1 GB log", page.log, Under(1000)),
    Row("page-search", "Finding the last line of a 1 GB log", page.search, Under(1000)),
    Row("page-curve", "A curve of a million points", page.curve, Under(1000)),
    Row(
        "page-change",
        "A step's end on screen, in a run of 10,000",
        page.change,
        Under(200),
        repeats=9,
    ),
]

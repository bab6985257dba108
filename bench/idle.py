"""What Cogway's own processes cost while a step sleeps."""

import json
import os
import subprocess
import time
from pathlib import Path

from bench.contenders import COGWAY, cogway_run
from bench.measure import BenchError, Contender, Sample
from bench.python_pipelines import write_nap
from bench.shell_pipelines import shell
from bench.specs import Step, spec_of, write_spec

# A launcher looks at a step less often as that grows older, so this overstates a day's cost.
_SETTLING_SECONDS = 5
_WATCHED_SECONDS = 60
_SLEPT_SECONDS = _SETTLING_SECONDS + _WATCHED_SECONDS + 2


def _own_processes(pid: int) -> list[Path]:
    """It and its descendants, but for the step's own."""
    process = Path(f"/proc/{pid}")
    is_shell_step = b"COGWAY_ATTEMPT_ID=" in (process / "environ").read_bytes()
    is_python = (process / "comm").read_text().startswith("python")
    if is_shell_step or (is_python and (process / "fd/0").resolve() == Path(os.devnull)):
        return []
    children = " ".join(file.read_text() for file in process.glob("task/*/children")).split()
    return [process, *(each for child in children for each in _own_processes(int(child)))]


def _processor_seconds(processes: list[Path]) -> float:
    files = [file for process in processes for file in process.glob("task/*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def _proportional_bytes(process: Path) -> int:
    return int((process / "smaps_rollup").read_text().partition("Pss:")[2].split()[0]) * 1024


def shell_step(folder: Path) -> list[Contender]:
    step = Step({}, {}, shell(f"sleep {_SLEPT_SECONDS}"))
    return _watch(write_spec(spec_of({"sleep": step}), folder / "sleep.yaml"), 2)


def python_step(folder: Path) -> list[Contender]:
    spec = write_nap(folder)
    cogway_run(spec, 1, "-p", "seconds=0").run()  # This builds its environment.
    # Beside the driver and the launcher, an interpreter and its spare.
    return _watch(spec, 4, "-p", f"seconds={_SLEPT_SECONDS}")


def _watch(spec: Path, process_count: int, *options: str) -> list[Contender]:
    def run() -> Sample:
        command = [str(COGWAY), "run", str(spec), "--runtime=host", "--json", *options]
        environment = os.environ | {"COGWAY_HOME": str(spec.parent / "home")}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as driver:
            time.sleep(_SETTLING_SECONDS)
            processes = _own_processes(driver.pid)
            before = _processor_seconds(processes)
            time.sleep(_WATCHED_SECONDS)
            used = _processor_seconds(processes) - before
            memory = sum(map(_proportional_bytes, processes))
            if (
                len(processes) != process_count
                or json.loads(driver.communicate()[0])["state"] != "SUCCEEDED"
            ):
                raise BenchError("the step did not sleep under one launcher")
        return Sample(used / _WATCHED_SECONDS, memory)

    return [Contender("cogway run", run, is_slow=True)]

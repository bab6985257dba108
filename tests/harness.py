"""Drives the built program as a user would, on pipelines that the real SDK compiled."""

import inspect
import itertools
import json
import os
import re
import subprocess
import time
from pathlib import Path

from kfp import compiler, dsl

REPO = Path(__file__).resolve().parents[1]
BINARY = Path(os.environ.get("COGWAY_BINARY", REPO / "build" / "cogway")).resolve()
# Only a hang should ever reach this.
PATIENCE = 180
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|:\d+:\d+: runtime error: ")


def wait_until(condition, what="the condition", timeout=60):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def shell(name, script, /, image="alpine", **ports):
    """A container component that runs `sh -c script`, with a shell variable for each port.

    A port is an annotation, or (annotation, default). The variable of an artifact holds its path:

        shell("count", 'wc -l <"$data" >"$n"', data=Input[Dataset], n=OutputPath(int))
    """
    prelude = "".join(f'{port}="${{{n}}}"; ' for n, port in enumerate(ports, 1))

    def component(*values):
        arguments = [getattr(value, "path", value) for value in values]
        return dsl.ContainerSpec(image, ["sh", "-c", prelude + script, "sh"], arguments)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = []
    for port, declared in ports.items():
        annotation, *default = declared if isinstance(declared, tuple) else (declared,)
        parameter = inspect.Parameter(port, kind, annotation=annotation)
        parameters.append(parameter.replace(default=default[0]) if default else parameter)
    component.__signature__ = inspect.Signature(parameters)
    component.__name__ = name
    return dsl.container_component(component)


class Result:
    """A finished command."""

    def __init__(self, status, stdout, stderr):
        assert not SANITIZER_REPORT.search(stderr), stderr
        self.status, self.stdout, self.stderr = status, stdout, stderr

    def __repr__(self):
        return f"status {self.status}\n{self.stderr[-4000:]}\n{self.stdout[-2000:]}"

    def expect(self, status):
        """Checks the exit status, unless that is None."""
        assert status in (None, self.status), f"expected status {status}, got {self!r}"
        return self

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def run_id(self):
        return self.json["run_id"]

    @property
    def outputs(self):
        return self.json["outputs"]

    @property
    def steps(self):
        return {step["path"]: step for step in self.json["steps"]}

    @property
    def states(self):
        return {path: step["state"] for path, step in self.steps.items()}

    @property
    def executed(self):
        """The paths of the steps that were neither cached nor skipped."""
        return {
            path
            for path, step in self.steps.items()
            if not step["cached"] and step["state"] in ("SUCCEEDED", "FAILED")
        }

    @property
    def errors(self):
        return [finding for finding in self.json["findings"] if finding["severity"] == "error"]

    def step(self, path):
        """The one step whose path is, or ends in, `path`."""
        steps = self.steps
        found = [path] if path in steps else [p for p in steps if p.endswith("/" + path)]
        assert len(found) == 1, f"{path} is not one of {list(steps)}"
        return steps[found[0]]


class Background:
    """A command that is still going. It writes to files, which its steps cannot keep open."""

    def __init__(self, command, stem, **options):
        self._stdout, self._stderr = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._stdout.open("w") as out, self._stderr.open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            self.process = subprocess.Popen(command, start_new_session=True, **streams | options)
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    def send(self, signal):
        self.process.send_signal(signal)

    def wait(self, status=0, timeout=PATIENCE):
        """A negative status is a signal; None accepts any."""
        return Result(self.process.wait(timeout), self.stdout, self.stderr).expect(status)


class Cogway:
    """The program with a state folder, a working folder and a configuration folder of its own."""

    def __init__(self, root):
        self.root = root
        self.home, self.folder, self.config = root / "home", root / "work", root / "config"
        self._streams = root / "streams"
        for folder in (self.folder, self.config, self._streams):
            folder.mkdir()
        self.env = os.environ | {"COGWAY_HOME": str(self.home), "XDG_CONFIG_HOME": str(self.config)}
        # What the arguments are appended to. A test may put a wrapper such as setpriv in front.
        self.command = [str(BINARY)]
        self._started = []
        self._numbers = itertools.count()

    def start(self, *arguments, env=None, cwd=None, **options):
        """Starts a command. `env` is laid over self.env, and None there removes a variable."""
        variables = {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}
        background = Background(
            [*self.command, *map(str, arguments)],
            self._streams / str(next(self._numbers)),
            env=variables,
            cwd=cwd or self.folder,
            **options,
        )
        self._started.append(background)
        return background

    def __call__(self, *arguments, status=0, timeout=PATIENCE, **options):
        """Runs a command to its end and checks its exit status, unless `status` is None."""
        return self.start(*arguments, **options).wait(status, timeout)

    def run(self, pipeline, *arguments, runtime="host", **options):
        """`cogway run --json` on a file, or on a pipeline or component to compile first."""
        return self(*self._arguments("run", pipeline, arguments, runtime), **options)

    def start_run(self, pipeline, *arguments, runtime="host", **options):
        return self.start(*self._arguments("run", pipeline, arguments, runtime), **options)

    def check(self, pipeline, *arguments, runtime="host", **options):
        return self(*self._arguments("check", pipeline, arguments, runtime), **options)

    def show(self, run="last", *step):
        return self("show", run, *step, "--json")

    def runs(self):
        return self("runs", "--json", "-n", 1000).json["runs"]

    def logs(self, step, run="last"):
        return "".join(piece["text"] for piece in self("logs", run, step, "--json").json["logs"])

    def compile(self, pipeline, name="pipeline.yaml", **options):
        path = self.folder / name
        compiler.Compiler().compile(pipeline, str(path), **options)
        return path

    def write(self, name, content):
        """Writes text or bytes under the working folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def cut_off_network(self):
        """For files that name addresses and buckets of others. It takes root."""
        if os.getuid() == 0:
            self.command[:0] = ["unshare", "--net"]

    def close(self):
        """Leaves no run live and no command going."""
        for background in self._started:
            if background.process.poll() is None:
                background.process.kill()
                background.process.wait()
        if (self.home / "server.lock").exists():
            for endpoint in self("endpoint", "list", "--json").json["endpoints"]:
                self("endpoint", "delete", endpoint["id"])
        listing = self("runs", "--json", "-n", 1000, status=None)
        live = listing.json["runs"] if listing.status == 0 else []
        for run in live:
            if run["state"] == "RUNNING":
                # The second cancel skips the grace period.
                for cancel in [self.start("cancel", run["run_id"]) for _ in range(2)]:
                    cancel.wait(status=None)
        for background in self._started:
            assert not SANITIZER_REPORT.search(background.stderr), background.stderr

    def _arguments(self, command, pipeline, arguments, runtime):
        file = pipeline if isinstance(pipeline, str | Path) else self.compile(pipeline)
        return [command, file, "--json", *(["--runtime", runtime] if runtime else []), *arguments]

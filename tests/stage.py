"""Steps that a test can watch, hold and release, and the means to look at their processes."""

import contextlib
import os
import signal
import sqlite3
from collections import Counter
from pathlib import Path

import yaml
from harness import shell, wait_until
from kfp import dsl

# A step goes by its name, followed by its input `item` if it has one. Paths under /proc are not
# observed, so the control files do not count for the cache.
PRELUDE = """
me={name}$item
control=/proc/self/root$STAGE
note() {{ echo "$me $*" >>"$control/ledger"; }}
await() {{ until [ -e "$control/$1" ] || [ -e "$control/curtain" ]; do sleep 0.05; done; }}
hold() {{ await "release-$me"; }}
is_mended() {{ [ -e "$control/mended" ]; }}
{trap}
note start $$
"""


def step(name, script="", on_sigterm=None, image="alpine", **ports):
    """A shell component that enters its start in the ledger. Its script can use PRELUDE."""
    trap = "" if on_sigterm is None else f"on_term() {{ {on_sigterm}; }}; trap on_term TERM"
    return shell(name, PRELUDE.format(name=name, trap=trap) + script, image, **ports)


def chain(*components):
    """A pipeline that runs components without inputs, each after the one before."""

    @dsl.pipeline(name="chain")
    def pipeline():
        tasks = []
        for component in components:
            tasks.append(component().after(*tasks[-1:]))

    return pipeline


def adjusted(component, *adjustments):
    """The component, with functions applied to each task that is made of it."""

    def make_task(**inputs):
        task = component(**inputs)
        for adjust in adjustments:
            adjust(task)
        return task

    return make_task


def with_retries(component, count):
    return adjusted(component, lambda task: task.set_retry(count, backoff_duration="0s"))


def with_gpus(component, count, model="nvidia.com/gpu"):
    return adjusted(
        component, lambda task: task.set_accelerator_type(model).set_accelerator_limit(count)
    )


class Stage:
    """The folder that every step of a test knows as $STAGE."""

    def __init__(self, cogway):
        self._cogway = cogway
        self.folder = cogway.root / "stage"
        self.folder.mkdir()
        self._ledger = self.folder / "ledger"
        self._ledger.touch()
        # Steps also run as other users.
        self.folder.chmod(0o777)
        self._ledger.chmod(0o666)
        self._settings = {"env": {"STAGE": str(self.folder)}}
        self.configure()

    def configure(self, **settings):
        """Adds to the user's cogway.yaml."""
        self._settings |= settings
        path = self._cogway.config / "cogway" / "cogway.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(self._settings))

    @property
    def ledger(self):
        """A (step, word, rest) for each whole line."""
        lines = self._ledger.read_text().split("\n")[:-1]
        return [(*line.split(" ", 2), "")[:3] for line in lines]

    @property
    def starts(self):
        return Counter(name for name, word, _ in self.ledger if word == "start")

    def clear_ledger(self):
        self._ledger.write_text("")

    def notes(self, name, word):
        return [rest for who, what, rest in self.ledger if (who, what) == (name, word)]

    def await_note(self, name, word, number=1):
        wait_until(lambda: len(self.notes(name, word)) >= number, f"'{word}' {number} of {name}")
        return self.notes(name, word)[number - 1]

    def await_start(self, name, number=1):
        """Returns the process id of the step's shell."""
        return int(self.await_note(name, "start", number))

    def await_waiting(self, name, run="last"):
        """Returns what `show` says that the step waits for."""

        def reason():
            shown = self._cogway("show", run, "--json", status=None)
            detail = shown.steps.get(name, {}).get("detail", "")
            return detail.startswith("waiting") and detail

        return wait_until(reason, f"{name} to wait")

    def release(self, *names):
        for name in names:
            (self.folder / f"release-{name}").touch()

    def mend(self):
        (self.folder / "mended").touch()

    def release_all(self):
        (self.folder / "curtain").touch()


def await_message(command, text):
    wait_until(lambda: text in command.stderr, f"the message '{text}'")


def crash(command):
    command.send(signal.SIGKILL)
    command.wait(-signal.SIGKILL)


def history(cogway, name, run="last"):
    """How each attempt at a step ended."""
    return [attempt["ending"] for attempt in cogway.show(run, name).json["history"]]


def queue(cogway, name, reason):
    """Marks a running step as a cluster's target does while the step waits in its queue."""
    with contextlib.closing(sqlite3.connect(cogway.home / "state.db", timeout=30)) as store, store:
        store.execute(
            "UPDATE steps SET detail = ? WHERE path = ? AND state = 'RUNNING'", [reason, name]
        )


def process_status(pid):
    """The fields of /proc/PID/status, or none if the process has gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except FileNotFoundError, ProcessLookupError:
        return {}
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def is_alive(pid):
    status = process_status(pid)
    # The state is the first thread's, and sockets stay open until the last one has gone.
    return status.get("State", "Z")[0] not in "ZX" or int(status.get("Threads", 1)) > 1


def await_exit(pid):
    wait_until(lambda: not is_alive(pid), f"process {pid} to end")


def launcher_above(pid):
    while (status := process_status(pid))["Name"] != "cog-launcher":
        pid = int(status["PPid"])
    return pid


def kill_launcher_above(pid):
    launcher = launcher_above(pid)
    os.kill(launcher, signal.SIGKILL)
    await_exit(launcher)


def command_lines_with(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if text.encode() in (line := path.read_bytes()):
                found.append(line)
    return found


def files_with(text, folder):
    found = []
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        # A live run's files come and go, and a shared folder holds other users' too.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if path.is_file() and text.encode() in path.read_bytes():
                found.append(path)
    return found

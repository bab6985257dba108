"""SkyPilot tasks that a test can watch, hold and release."""

import os

import yaml
from stage import PRELUDE, Stage

# What follows this has no network.
OFFLINE = ["unshare", "--net", *["--map-root-user"] * (os.getuid() != 0)]


class Sky(Stage):
    """A task writes nothing outside its mounts, so the stage is one of its volumes."""

    def __init__(self, cogway):
        super().__init__(cogway)
        self.configure(env={"STAGE": "/stage"}, kubernetes={"claims": {"stage": str(self.folder)}})

    def file(self, *documents):
        return self._cogway.write("task.yaml", yaml.safe_dump_all(documents, sort_keys=False))

    def run(self, task, *arguments, status=0, **options):
        """Takes a task, or a list of documents."""
        return self.start(task, *arguments, **options).wait(status)

    def start(self, task, *arguments, **options):
        documents = task if isinstance(task, list) else [task]
        return self._cogway.start_run(self.file(*documents), *arguments, runtime=None, **options)


def task(name, run="", setup=None, on_sigterm=None, **fields):
    """Its scripts can use PRELUDE. The nodes of a gang go by the name followed by their rank."""
    me = name + "$SKYPILOT_NODE_RANK" * ("num_nodes" in fields)
    trap = "" if on_sigterm is None else f"on_term() {{ {on_sigterm}; }}; trap on_term TERM"
    prelude = PRELUDE.format(name=me, trap=trap)
    return fields | {
        "name": name,
        "volumes": {"/stage": "stage"} | fields.get("volumes", {}),
        "setup": setup and prelude.replace("note start", "note setup") + setup,
        "run": prelude + run,
    }


def without_credentials(cogway):
    """Its variables, less all that would lead rclone to a store."""
    kept = {k: v for k, v in cogway.env.items() if not k.startswith(("AWS_", "GOOGLE_", "RCLONE_"))}
    # pyenv finds its interpreters through the home folder.
    pyenv = {"PYENV_ROOT": os.environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv"))}
    return kept | pyenv | {"HOME": str(cogway.root), "AWS_EC2_METADATA_DISABLED": "true"}

"""Real podman, Docker and a registry, from the testbed beside the repository."""

import contextlib
import json
import os
import shlex
import subprocess

from harness import REPO

TESTBED = REPO.parent / "shared" / "testbed"


@contextlib.contextmanager
def service(name, settings):
    """Runs one of the testbed's services, and gives the variables that it exports."""
    script, env = TESTBED / name, os.environ | settings
    try:
        exports = subprocess.check_output([script, "up"], env=env, text=True)
        yield dict(shlex.split(line)[1].split("=", 1) for line in exports.splitlines())
    finally:
        subprocess.run([script, "down"], env=env, check=True)


class Engine:
    def __init__(self, name, variables):
        self.name, self.variables = name, variables
        self.image = variables["TESTBED_IMAGE"]

    def __call__(self, *arguments):
        env = os.environ | self.variables
        return subprocess.check_output([self.name, *arguments], env=env, text=True).strip()

    def containers(self):
        return self("ps", "--all", "--quiet").split()

    def inspect(self, name):
        return json.loads(self("inspect", name))[0]

    def derive(self, name, *instructions):
        """Makes an image from the testbed's, with Dockerfile instructions that need no build."""
        container = self("create", self.image)
        changes = [f"--change={instruction}" for instruction in instructions]
        self("commit", *["--quiet"] * (self.name == "podman"), *changes, container, name)
        self("rm", container)
        return name

    def publish(self, name, *instructions):
        """Puts such an image in the registry, and leaves this machine's images as they were."""
        known = self("images", "--quiet", name)
        self.derive(name, *instructions)
        self("push", "--quiet", name)
        self("rmi", name)
        if known:
            self("tag", known, name)
        return name

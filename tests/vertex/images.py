"""Folders that stand for images and buckets."""

from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
PRELUDE = """#!/usr/bin/env python3
import json, os, shutil, sys
from pathlib import Path
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
"""


def image(cogway, name, programs, sdk=None):
    """Returns the option that maps it. A program is a whole script, or Python without imports."""
    folder = cogway.folder / "images" / name.replace("/", "-")
    folder.mkdir(parents=True)
    for path, code in programs.items():
        cogway.write(folder / path, code if code.startswith("#!") else PRELUDE + code).chmod(0o755)
    if sdk:
        (folder / ".venv").symlink_to(sdk)
    return f"--image={name}=host:{folder}"


def serving_image(cogway, name):
    return image(cogway, name, {"entrypoint": (PROGRAMS / "serve.py").read_text()})


def bucket(cogway, name):
    """Returns its folder, and the option that maps it."""
    folder = cogway.folder / name
    folder.mkdir()
    return folder, f"--bucket=gs://{name}={folder}"

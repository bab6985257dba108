"""Random pipelines that pass data in every way, under random changes: cached equals fresh."""

import os
import random
import shutil
import signal
import time

import pytest
from harness import Cogway, shell
from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath

SEED_COUNT = int(os.environ.get("COGWAY_CACHE_SEEDS", "6"))
ROUND_COUNT = 6
SOURCE_NAMES = ["a", "b", "c"]

# How a step gets its own share of the project's files. $root is the project's directory.
SOURCE_READERS = [
    'cat "$root/sources/{name}" || echo none',
    'cat "$(cat "$root/manifest")" || echo none',
    'ls "$root/sources"',
    'sh "$root/code/{name}.sh"',
    "cat /gcs/inputs/{name} || echo none",
    "sh {name}.sh",
    "echo $setting",
]
# Where a step leaves its result, and where the next step finds it.
CHANNELS = {
    "artifact": ('"$result"', '"$data"'),
    "sibling": ('"$result.csv"', '"$data.csv"'),
    "path": ('"$root/written/{index}"', '"$root/written/{index}"'),
    "bucket": ("/gcs/outputs/{index}", "/gcs/outputs/{index}"),
    "importer": ('"$root/written/{index}"', '"$data"'),
}


def build_pipeline(generator, root):
    channels = [generator.choice(list(CHANNELS)) for _ in range(generator.randint(3, 5))]
    parents = [None, *(generator.randrange(index) for index in range(1, len(channels)))]
    components = []
    for index, (channel, parent) in enumerate(zip(channels, parents, strict=True)):
        script = generator.choice(SOURCE_READERS).format(name=generator.choice(SOURCE_NAMES))
        ports = {"result": Output[Dataset], "out": OutputPath(str)}
        if "$setting" in script:
            ports["setting"] = int
        if parent is not None:
            script += "; cat " + CHANNELS[channels[parent]][1].format(index=parent)
            ports["data"] = Input[Dataset]
        destination = CHANNELS[channel][0].format(index=index)
        script = f'root={root}; sleep 0.02; {{ {script}; }} >"$out"; cp "$out" {destination}'
        components.append((shell(f"step{index}", script, image="project", **ports), ports))

    @dsl.pipeline
    def generated(setting: int = 0):
        tasks = []
        for (component, ports), parent in zip(components, parents, strict=True):
            inputs = {"setting": setting} if "setting" in ports else {}
            if parent is not None and channels[parent] == "importer":
                importer = dsl.importer(f"{root}/written/{parent}", Dataset).after(tasks[parent])
                inputs["data"] = importer.output
            elif parent is not None:
                inputs["data"] = tasks[parent].outputs["result"]
            tasks.append(component(**inputs))

    return generated


def apply_random_change(generator, cogway, arguments):
    name, value = generator.choice(SOURCE_NAMES), generator.randrange(3)
    written_files = [*cogway.folder.glob("written/*"), *cogway.folder.glob("outputs/*")]
    match generator.randrange(9):
        case 0:
            cogway.write(f"{generator.choice(['sources', 'inputs'])}/{name}", f"{name}{value}\n")
        case 1:
            (cogway.folder / generator.choice(["sources", "inputs"]) / name).unlink(missing_ok=True)
        case 2:
            cogway.write(f"code/{name}.sh", f"echo code {value}")
        case 3:
            cogway.write("manifest", str(cogway.folder / "sources" / name))
        case 4 if written_files:
            generator.choice(sorted(written_files)).write_text("overwritten\n")
        case 5 if written_files:
            generator.choice(sorted(written_files)).unlink()
        case 6:
            cogway("gc", *generator.choice([[], ["--older-than", "0s"]]))
        case 7:
            command = cogway.start_run(*arguments)
            time.sleep(generator.uniform(0, 0.25))
            command.process.send_signal(signal.SIGKILL)
            command.wait(status=None)
            # Its steps outlive it, and two runs that write the same files at once would race.
            cogway.run(*arguments)
        case _:
            arguments[-1] = f"setting={value}"


def describe_results(cogway, result):
    outputs = {path: step["outputs"].get("out") for path, step in result.steps.items()}
    files = [*cogway.folder.glob("written/*"), *cogway.folder.glob("outputs/*")]
    return outputs, {file: file.read_text() for file in files}


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_cached_run_equals_fresh_run_and_unchanged_rerun_is_all_hits(cogway: Cogway, seed):
    generator = random.Random(seed)
    for name in SOURCE_NAMES:
        cogway.write(f"sources/{name}", f"{name}\n")
        cogway.write(f"inputs/{name}", f"{name}\n")
        cogway.write(f"code/{name}.sh", f"echo code {name}")
    cogway.write("manifest", str(cogway.folder / "sources/a"))
    for directory in ("written", "outputs"):
        (cogway.folder / directory).mkdir()
    arguments = [cogway.compile(build_pipeline(generator, cogway.folder))]
    arguments += ["--bucket", "gs://inputs=inputs", "--bucket", "gs://outputs=outputs"]
    arguments += ["--image", "project=host:code", "-p", "setting=0"]

    for _ in range(ROUND_COUNT):
        actual = describe_results(cogway, cogway.run(*arguments))
        executed = cogway.run(*arguments).executed
        assert {path for path in executed if not path.startswith("importer")} == set()
        for file in actual[1]:
            file.unlink()
        fresh_home = cogway.root / "fresh-home"
        fresh = cogway.run(*arguments, "--no-cache", env={"COGWAY_HOME": fresh_home})
        assert actual == describe_results(cogway, fresh)
        shutil.rmtree(fresh_home)
        for _ in range(generator.randint(1, 3)):
            apply_random_change(generator, cogway, arguments)

"""A pipeline given as its Python source."""

import os
import sys

import pytest

HEAD = """\
from kfp import dsl

@dsl.container_component
def echo(text: str, out: dsl.OutputPath(str)):
    return dsl.ContainerSpec("alpine", ["sh", "-c", 'printf %s "$0" >"$1"'], [text, out])
"""
SEVERAL = f"""{HEAD}
@dsl.pipeline
def train_small() -> str:
    return echo(text="small").output

@dsl.pipeline
def train_large() -> str:
    return echo(text="large").output
"""


@pytest.mark.usefixtures("shared_environments")
def test_editing_one_step_reruns_it_and_what_depends_on_it(cogway):
    source = """\
from kfp import dsl

@dsl.component(base_image="python:3.11")
def prepare() -> int:
    return 10

@dsl.component(base_image="python:3.11")
def train(rows: int, epochs: int) -> int:
    return rows + epochs

@dsl.component(base_image="python:3.11")
def report(score: int) -> str:
    return f"score {score}"

@dsl.pipeline
def training(epochs: int = 1) -> str:
    return report(score=train(rows=prepare().output, epochs=epochs).output).output
"""
    cogway.write("pipeline.py", source)
    assert cogway("run", "pipeline.py", "-p", "epochs=3").stdout == "Output: score 13\n"
    cogway.write("pipeline.py", "# Moves every line.\n" + source.replace("rows + ", "rows * "))
    assert cogway("run", "pipeline.py", "-p", "epochs=3").stdout == "Output: score 30\n"
    assert cogway.show().executed == {"train", "report"}


def test_the_outermost_pipeline_is_taken_and_the_file_is_only_imported(cogway):
    cogway.write("project/steps.py", HEAD)
    source = """\
from kfp import dsl
from steps import echo

print("said while importing")

@dsl.pipeline
def inner(text: str) -> str:
    return echo(text=text).output

@dsl.pipeline
def outer() -> str:
    return inner(text="from outer").output

if __name__ == "__main__":
    raise SystemExit("submitted elsewhere")
"""
    cogway.write("project/my pipeline.py", source)
    result = cogway.run("project/my pipeline.py")
    assert result.outputs == {"Output": "from outer"}
    assert "said while importing" in result.stderr
    assert sorted(os.listdir(cogway.folder / "project")) == ["my pipeline.py", "steps.py"]


def test_a_container_component_is_not_taken_for_a_pipeline(cogway):
    cogway.write("p.py", SEVERAL.rpartition("@dsl.pipeline")[0])
    assert cogway.run("p.py").outputs == {"Output": "small"}


def test_a_name_picks_a_pipeline_or_a_component(cogway):
    cogway.write("p.py", SEVERAL)
    assert cogway.run("p.py:train_large").outputs == {"Output": "large"}
    assert cogway.run("p.py:echo", "-p", "text=alone").outputs == {"out": "alone"}


@pytest.mark.parametrize(
    ("source", "argument", "words"),
    [
        (SEVERAL, "p.py", ["train_small, train_large", "p.py:train_small"]),
        (SEVERAL, "p.py:train_lrage", ["p.py", "Did you mean 'train_large'"]),
        ("x = 1", "p.py", ["p.py: defines no pipeline"]),
        ("x = 1\ndef broken(:\n", "p.py", ["p.py:2: SyntaxError"]),
        ("import absent_module", "p.py", ["p.py:1", "absent_module"]),
        (SEVERAL.replace('"large"', "3"), "p.py", ["p.py:13", "echo(text=3)", "STRING"]),
    ],
    ids=["several", "misspelt name", "none", "syntax", "import", "type"],
)
def test_a_file_that_gives_no_pipeline_is_refused(cogway, source, argument, words):
    cogway.write("p.py", source)
    [error] = cogway.run(argument, status=2).errors
    assert [word for word in words if word not in error["message"]] == [], error
    assert "Traceback" not in error["message"]


def test_the_sdk_of_a_venv_beside_the_file_serves_when_the_active_python_has_none(cogway):
    launchers = {
        "bin/python3": f'exec "{sys.executable}" -S "$@"',
        "project/.venv/bin/python3": f'WHOSE=project exec "{sys.executable}" "$@"',
    }
    for name, line in launchers.items():
        cogway.write(name, f"#!/bin/sh\n{line}\n").chmod(0o755)
    cogway.write("project/p.py", "import os\n" + SEVERAL.replace('"small"', 'os.environ["WHOSE"]'))
    path = f"{cogway.folder}/bin:{os.environ['PATH']}"
    assert cogway.run("project/p.py:train_small", env={"PATH": path}).outputs == {
        "Output": "project"
    }

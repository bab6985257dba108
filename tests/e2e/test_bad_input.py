"""Bad input exits with 2, says where and why, and starts nothing."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest
import yaml
from harness import shell
from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath

LIMIT = 32 << 20

prepare = shell(
    "prepare", 'touch "$data"; echo 1 >"$rows"', data=Output[Dataset], rows=OutputPath(int)
)
train = shell("train", "true", data=Input[Dataset], rows=int, epochs=int)


@dsl.pipeline
def training(
    epochs: int = 1,
    rate: float = 0.1,
    shuffle: bool = True,
    layers: list = [8],  # noqa: B006
    extra: Input[Dataset] = None,
):
    made = prepare().outputs
    with dsl.If(rate > 0.0):
        train(data=made["data"], rows=made["rows"], epochs=epochs)


def refusal(cogway, pipeline, *options):
    """What `run` prints, having checked that nothing started and that `check` agrees."""
    result = cogway.run(pipeline, *options, status=2)
    assert cogway.check(pipeline, *options, status=2).errors == result.errors != []
    assert all(error["message"] in result.stderr for error in result.errors)
    assert cogway.runs() == []
    assert list(cogway.home.glob("artifacts/*")) == []
    return result.stderr


def assert_says(message, words):
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("epoch=3", ["-p epoch=3", "Did you mean 'epochs'"]),
        ("epochs", ["-p epochs", "NAME=VALUE"]),
        ("epochs=three", ["'epochs'", "integer", "'three'"]),
        ("epochs=2.5", ["'epochs'", "integer"]),
        ("epochs=", ["'epochs'", "integer"]),
        ("epochs=99999999999999999999999", ["'epochs'"]),
        ("rate=0,5", ["'rate'", "'0,5'"]),
        ("rate=nan", ["'rate'"]),
        ("shuffle=maybe", ["'shuffle'", "true or false"]),
        ("layers=64,32", ["'layers'", "list"]),
        ("layers=[64, 32", ["'layers'", "list"]),
        ("extra=absent.csv", ["'extra'", "absent.csv", "does not exist"]),
    ],
)
def test_a_bad_parameter(cogway, assignment, words):
    assert_says(refusal(cogway, training, "-p", assignment), words)


def test_a_value_that_is_not_among_a_parameters_choices(cogway):
    text = cogway.compile(training).read_text()
    default = "        defaultValue: 0.1\n"
    cogway.write("p.yaml", text.replace(default, default + "        literals: [0.1, 0.25]\n"))
    assert_says(refusal(cogway, "p.yaml", "-p", "rate=0.2"), ["'rate'", "cannot be"])
    cogway.check("p.yaml", "-p", "rate=0.25")


def test_every_missing_and_wrong_parameter_is_named_at_once(cogway):
    message = refusal(cogway, train, "-p", "rows=x")
    assert_says(message, ["pipeline.yaml", "-p epochs=VALUE", "-p data=PATH", "-p rows=x"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rate: 1\nepocs: 3", ["given.yaml:2:", "Did you mean 'epochs'"]),
        ('{"rate": 1,\n "epochs": [3]}', ["given.yaml:2:", "'epochs'", "integer"]),
        ("epochs: 1\nepochs: 2", ["given.yaml:2:", "'epochs'"]),
        ("epochs=3", ["given.yaml", "epochs: 3"]),
        ("rate: 1\nlayers: [1,\n", ["given.yaml:", "broken YAML"]),
        ("rate:\xa01\nepochs: 2", ["given.yaml:2:", "no-break spaces"]),
        ("```yaml\nrate: 1\n```", ["given.yaml:1:", "Markdown fence"]),
        ("rate: 1  # é".encode("latin-1"), ["given.yaml", "UTF-8"]),
    ],
)
def test_a_bad_parameter_file(cogway, text, words):
    cogway.write("given.yaml", text)
    assert_says(refusal(cogway, training, "--params", "given.yaml"), words)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("name: comp-train", "name: comp-trian", ["Did you mean 'comp-train'"]),
        ("executorLabel: exec-train", "executorLabel: exec-trian", ["Did you mean 'exec-train'"]),
        ("producerTask: prepare", "producerTask: prepar", ["Did you mean 'prepare'"]),
        ("- prepare", "- prepar", ["Did you mean 'prepare'"]),
        ("outputParameterKey: rows", "outputParameterKey: row", ["Did you mean 'rows'"]),
        ("outputArtifactKey: data", "outputArtifactKey: date", ["Did you mean 'data'"]),
        ("InputParameter: epochs", "InputParameter: epoch", ["Did you mean 'epochs'"]),
        ("parameters[''epochs'']", "parameters[''epoch'']", ["Did you mean 'epochs'"]),
        ("['pipelinechannel--rate']", "['pipelinechannel--rat']", ["'pipelinechannel--rate'"]),
        ("> 0.0", "> > 0.0", ["condition"]),
        ("enableCache:", "enableCaching:", ["Did you mean 'enableCache'"]),
        ("NUMBER_DOUBLE", "NUMBER_DUBLE", ["Did you mean 'NUMBER_DOUBLE'"]),
        ("defaultValue: 0.1", "defaultValue: fast", ["fast"]),
        ("schemaVersion: 2.1.0", "schemaVersion: 3.0.0", ["3.0.0", "2.1.0"]),
        ("  name: training", "\tname: training", ["broken YAML"]),
    ],
)
def test_a_fault_in_the_pipeline_is_named_with_its_line(cogway, right, wrong, words):
    before, found, after = cogway.compile(training).read_text().partition(right)
    assert found
    cogway.write("edited.yaml", before + wrong + after)
    line = before.count("\n") + 1
    assert_says(refusal(cogway, "edited.yaml"), [f"edited.yaml:{line}:", *words])


def test_an_input_wired_to_another_type(cogway):
    text = cogway.compile(training).read_text()
    cogway.write("p.yaml", text.replace("InputParameter: epochs", "InputParameter: layers"))
    assert_says(refusal(cogway, "p.yaml"), ["p.yaml", "train]", "'epochs'", "integer", "list"])


def test_pipelines_nested_too_deeply_or_too_widely(cogway):
    def nested(depth, width):
        def calling(level):
            task = {"componentRef": {"name": f"c{level}"}}
            return {"dag": {"tasks": {f"t{n}": task for n in range(width)}}}

        spec = yaml.safe_load(cogway.compile(prepare).read_text())
        spec["components"] |= {f"c{n}": calling(n - 1) for n in range(1, depth)}
        spec["components"]["c0"] = spec["components"]["comp-prepare"]
        return cogway.write("p.json", json.dumps(spec | {"root": calling(depth - 1)}))

    assert_says(refusal(cogway, nested(5000, 1)), ["p.json", "64"])
    assert_says(refusal(cogway, nested(40, 2)), ["p.json", "steps"])


def test_a_cycle_is_named(cogway):
    step = shell("step", "true")

    @dsl.pipeline
    def circle():
        first = step()
        first.after(step().after(step().after(first)))

    assert_says(refusal(cogway, circle), ["pipeline.yaml:", "cycle", "step-2", "step-3"])


def test_a_pipeline_that_contains_itself(cogway):
    text = (
        cogway.compile(training).read_text().replace("name: comp-train", "name: comp-condition-1")
    )
    assert_says(
        refusal(cogway, cogway.write("p.yaml", text)), ["p.yaml:", "comp-condition-1", "itself"]
    )


def test_several_faults_in_the_pipeline_are_named_at_once(cogway):
    text = cogway.compile(training).read_text()
    text = text.replace("ParameterKey: rows", "ParameterKey: row")
    text = text.replace("executorLabel: exec-train", "executorLabel: exec-trian")
    assert_says(refusal(cogway, cogway.write("p.yaml", text)), ["'row'", "'exec-trian'"])


def alias_bomb():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 30)]
    return "\n".join(["l0: &l0 [x]", *levels])


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def cut_off_tar():
    member = tarfile.TarInfo("pipeline.yaml")
    member.size = 10000
    return gzip.compress(member.tobuf() + b"root:")


UNREADABLE = {
    "empty": (lambda: "", "holds no pipeline"),
    "another kind of YAML": (lambda: "services: {web: {}}", "not a compiled"),
    "a web page": (lambda: "<!DOCTYPE html>\n<html></html>", "not a compiled"),
    "binary": (lambda: bytes(range(256)), "bad.yaml"),
    "cut-off JSON": (lambda: '{"pipelineInfo": {"name": "p"},\n "root": {', "bad.yaml:"),
    "alias bomb": (alias_bomb, "alias"),
    "an alias within itself": (lambda: "a: &a [*a]", "alias"),
    "deep YAML": (lambda: "- " * 100_000 + "x", "100 levels"),
    "deep JSON": (lambda: "[" * 1_000_000, "100 levels"),
    "oversized": (lambda: b"#" * (LIMIT + 1), "32 MiB"),
    "oversized when unpacked": (lambda: zipped({"pipeline.yaml": b"#" * (LIMIT + 1)}), "32 MiB"),
    "an archive of several": (lambda: zipped({"a.yaml": "", "b.yaml": ""}), "pipeline.yaml"),
    "a cut-off archive": (cut_off_tar, "archive"),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_a_file_that_is_no_pipeline(cogway, kind):
    content, cause = UNREADABLE[kind]
    cogway.write("bad.yaml", content())
    message = refusal(cogway, "bad.yaml")
    assert_says(message, ["bad.yaml", cause])
    assert len(message) < 500


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("pipelin.yaml", "Did you mean 'pipeline.yaml'"),
        ("pipelin.py", "no such file"),
        (".", "is a folder"),
        ("/dev/zero", "32 MiB"),
    ],
)
def test_a_path_that_is_no_file(cogway, path, cause):
    cogway.compile(training)
    assert_says(refusal(cogway, path), [path, cause])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("fit: true\njob: 2", ["cogway.yaml:2:", "Did you mean 'jobs'"]),
        ("jobs: many", ["cogway.yaml:1:", "'jobs'", "number"]),
        ("timeout: soon", ["cogway.yaml:1:", "soon"]),
        ("env:\n\tA: b", ["cogway.yaml:2:", "broken YAML"]),
        ("target: bxo\ntargets: {box: {kind: local}}", ["Did you mean 'box'"]),
    ],
)
def test_a_bad_configuration(cogway, text, words):
    cogway.write("cogway.yaml", text)
    assert_says(refusal(cogway, training), words)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--no-cach"], ["Did you mean '--no-cache'"]),
        (["-j", "0"], ["jobs"]),
        (["--pin", "kfp"], ["PACKAGE==VERSION"]),
        (["--env", "NOT_SET_ANYWHERE"], ["NOT_SET_ANYWHERE"]),
        (["--image", "alpine=host:absent"], ["absent"]),
        (["--bucket", "gs://b=absent"], ["absent"]),
        (["--params", "absent.yaml"], ["absent.yaml", "no such file"]),
    ],
)
def test_a_bad_option(cogway, options, words):
    assert_says(refusal(cogway, training, *options), words)


def test_a_parameter_without_its_option_gets_the_fix(cogway):
    assert "-p epochs=3" in cogway.run(training, "epochs=3", status=2).stderr


def test_a_program_that_is_not_on_the_host_is_found_out_before_the_first_step(cogway):
    @dsl.container_component
    def last():
        return dsl.ContainerSpec("alpine", ["only-in-the-image"])

    @dsl.pipeline
    def late():
        last().after(prepare())

    assert_says(refusal(cogway, late), ["[last]", "only-in-the-image"])


def test_an_image_without_a_container_engine_names_the_three_fixes(cogway):
    result = cogway.run(prepare, runtime=None, env={"PATH": cogway.folder}, status=2)
    [error] = result.errors
    assert (error["kind"], error["step"]) == ("environment", "prepare")
    assert_says(error["message"], ["podman", "--image", "--runtime host"])

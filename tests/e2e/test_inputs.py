"""The forms in which a pipeline, its parameters and its settings can be given."""

import codecs
import json
import re
import tarfile
import zipfile

import pytest
import yaml
from harness import shell
from kfp import dsl, kubernetes
from kfp.dsl import Dataset, Input, OutputPath

greet = shell(
    "greet", 'printf %s "$word $name$MARK" >"$out"', word=str, name=str, out=OutputPath(str)
)
load = shell("load", 'cat "$data" >"$out"', data=Input[Dataset], out=OutputPath(str))


@dsl.pipeline
def greeting(name: str = "Zoë") -> str:
    return greet(word="hello", name=name).output


@dsl.pipeline
def with_platform(name: str = "Zoë") -> str:
    task = greet(word="hello", name=name)
    kubernetes.add_pod_label(task, "mark", "-labelled")
    return kubernetes.use_field_path_as_env(task, "MARK", "metadata.labels['mark']").output


def documents_of(cogway, pipeline):
    return list(yaml.safe_load_all(cogway.compile(pipeline).read_text()))


def output_of(cogway, *arguments, **options):
    return cogway.run(*arguments, **options).outputs["Output"]


@pytest.mark.filterwarnings("ignore:Compiling to JSON")
@pytest.mark.parametrize("name", ["pipeline.yaml", "pipeline.json", "my pipeline é.yml"])
def test_a_bare_spec(cogway, name):
    assert output_of(cogway, cogway.compile(greeting, name)) == "hello Zoë"


def test_a_spec_with_its_platform_document_in_either_order(cogway):
    assert output_of(cogway, with_platform) == "hello Zoë-labelled"
    text = yaml.dump_all(reversed(documents_of(cogway, with_platform))) + "---\n"
    assert output_of(cogway, cogway.write("reversed.yaml", text)) == "hello Zoë-labelled"


def test_a_rest_request(cogway):
    spec, platform = documents_of(cogway, with_platform)
    request = {
        "pipeline_spec": {"pipeline_spec": spec, "platform_spec": platform},
        "runtime_config": {"parameters": {"name": "REST"}},
    }
    file = cogway.write("request.json", json.dumps(request))
    assert output_of(cogway, file) == "hello REST-labelled"


def test_a_pipeline_jobs_values_are_defaults_and_its_cloud_settings_are_noted(cogway):
    job = {
        "pipelineSpec": documents_of(cogway, greeting)[0],
        "runtimeConfig": {"parameterValues": {"name": "job"}, "gcsOutputDirectory": "gs://b/root"},
        "serviceAccount": "trainer",
    }
    file = cogway.write("job.json", json.dumps(job))
    result = cogway.run(file)
    assert result.outputs == {"Output": "hello job"}
    assert re.search("note.*serviceAccount", result.stderr)
    assert re.search("note.*gs://b/root", result.stderr)
    assert output_of(cogway, file, "-p", "name=me") == "hello me"


def test_a_pipeline_job_of_schema_2_0_0(cogway):
    # The SDK that wrote this schema cannot be installed beside the present one.
    file = cogway.write(
        "job.yaml",
        """
        runtimeConfig: {parameters: {n: {intValue: "6"}}}
        pipelineSpec:
          schemaVersion: 2.0.0
          pipelineInfo: {name: old}
          root:
            inputDefinitions: {parameters: {n: {type: INT}}}
            dag:
              tasks:
                times:
                  componentRef: {name: comp-times}
                  triggerPolicy: {condition: "inputs.parameters['a'].int_value > 5"}
                  inputs:
                    parameters:
                      a: {componentInputParameter: n}
                      b: {runtimeValue: {constantValue: {intValue: "7"}}}
          components:
            comp-times:
              executorLabel: exec-times
              inputDefinitions: {parameters: {a: {type: INT}, b: {type: INT}}}
              outputDefinitions: {parameters: {out: {type: INT}}}
          deploymentSpec:
            executors:
              exec-times:
                container:
                  image: alpine
                  command: [sh, -c, 'echo $(($0 * $1)) >"$2"; printf %s "$3"']
                  args:
                  - "{{$.inputs.parameters['a']}}"
                  - "{{$.inputs.parameters['b']}}"
                  - "{{$.outputs.parameters['out'].output_file}}"
                  - "{{$}}"
        """,
    )
    assert cogway.run(file).step("times")["outputs"] == {"out": 42}
    assert json.loads(cogway.logs("times"))["inputs"]["parameters"]["a"] == {"intValue": "6"}
    assert cogway.run(file, "-p", "n=5").states == {"times": "SKIPPED"}


def test_snake_case_keys(cogway):
    def to_snake_case(key):
        return re.sub("(?<=[a-z])([A-Z])", r"_\1", key[0]).lower()

    text = re.sub(r"\b[a-z]+[A-Z]\w*:", to_snake_case, cogway.compile(greeting).read_text())
    assert "pipeline_info:" in text
    assert output_of(cogway, cogway.write("snake.yaml", text)) == "hello Zoë"


@pytest.mark.parametrize("name", ["p.zip", "p.tar.gz", "p.tgz"])
@pytest.mark.parametrize("members", [("pipeline.yaml", "other.yaml"), ("in/only.yaml", "README")])
def test_an_archive(cogway, name, members):
    files = cogway.compile(greeting), cogway.write("other", "not: a pipeline")
    path, is_zip = cogway.folder / name, name.endswith(".zip")
    with zipfile.ZipFile(path, "w") if is_zip else tarfile.open(path, "w:gz") as archive:
        for file, member in reversed(list(zip(files, members, strict=True))):
            (archive.write if is_zip else archive.add)(file, member)
    assert output_of(cogway, name) == "hello Zoë"


SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16LE": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("language", ["yaml", "json"])
def test_files_as_other_editors_save_them(cogway, language, form):
    def save(name, value):
        if language == "json":
            text = json.dumps(value, indent="\t", ensure_ascii=False) + "\n"
        else:
            text = yaml.dump(value, allow_unicode=True)
        return cogway.write(name, SAVED_AS[form](text))

    pipeline = save(f"saved.{language}", documents_of(cogway, greeting)[0])
    parameters = save(f"parameters.{language}", {"name": "Åse 🙂"})
    save("cogway.yaml", {"env": {"MARK": "…"}})
    assert output_of(cogway, pipeline, "--params", parameters) == "hello Åse 🙂…"


def received(cogway, kind, *options):
    """The JSON text of what a step gets for an optional parameter `x` of that type."""

    @dsl.container_component
    def take(x: kind = None):
        return dsl.ContainerSpec("alpine", ["printf", "%s", "{{$}}"])

    cogway.run(take, *options)
    values = json.loads(cogway.logs("take"))["inputs"].get("parameterValues", {})
    return json.dumps(values.get("x"))


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (str, "007", "007"),
        (str, " a=b, [c] ", " a=b, [c] "),
        (str, "null", "null"),
        (str, "", ""),
        (int, "-3", -3),
        (int, "1e6", 1000000),
        (int, "010", 10),
        (int, "null", None),
        (float, "1e-3", 0.001),
        (float, "3", 3.0),
        (bool, "False", False),
        (bool, "yes", True),
        (bool, "0", False),
        (list, '[1, 2.5, "3", null]', [1, 2.5, "3", None]),
        (list, "[a, 'b c', True]", ["a", "b c", True]),
        (dict, "{lr: 1e-3}", {"lr": 0.001}),
    ],
)
def test_a_parameter_on_the_command_line_is_read_as_its_type(cogway, kind, text, value):
    assert received(cogway, kind, "-p", f"x={text}") == json.dumps(value)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (str, "x: 3.10", "3.10"),
        (str, "x: no", "no"),
        (str, "x: 2024-01-02", "2024-01-02"),
        (str, "x: null", None),
        (float, "x: 1e-3", 0.001),
        (int, '{"x": 3.0}', 3),
        (bool, "x: off", False),
        (list, "x:\n- 1e-3\n- 2.0", [0.001, 2.0]),
        (dict, "x: {<<: {a: 1}, b: [2]}", {"a": 1, "b": [2]}),
        (int, "# nothing yet", None),
    ],
)
def test_a_parameter_in_a_file_is_read_as_its_type(cogway, kind, text, value):
    assert received(cogway, kind, "--params", cogway.write("p.yaml", text)) == json.dumps(value)


def test_the_command_line_wins_over_the_parameter_file(cogway):
    file = cogway.write("parameters.yaml", "word: hi\nname: file")
    assert cogway.run(greet, "-p", "name=flag", "--params", file).outputs == {"out": "hi flag"}


def test_an_input_artifact_by_path_or_uri(cogway):
    file = cogway.write("set/rows.csv", "rows")
    cogway.write("set/parameters.yaml", "data: rows.csv")
    for options in (
        ["-p", "data=set/rows.csv"],
        ["-p", f"data=file://{file}"],
        ["-p", "data=~/rows.csv"],
        ["--params", "set/parameters.yaml"],
        ["-p", "data=s3://team/rows.csv", "--bucket", "s3://team=set"],
    ):
        result = cogway.run(load, "--no-cache", *options, env={"HOME": file.parent})
        assert result.outputs == {"out": "rows"}


def test_later_settings_win_and_maps_merge(cogway):
    show = shell("show", 'echo $A $B $C $D >"$out"', out=OutputPath(str))
    (cogway.config / "cogway").mkdir()
    (cogway.config / "cogway/cogway.yaml").write_text(
        "root: results\nenv: {A: user, B: user, C: user, D: user}"
    )
    cogway.write(
        "cogway.yaml",
        """
        runtime: host
        env: [B=project, C=project, D=project]
        target: box
        targets:
          box: {kind: local, env: {C: target, D: target}}
        """,
    )
    assert cogway.run(show, "--env", "D=flag").outputs == {"out": "user project target flag\n"}
    assert cogway.run(show, "--target", "local").outputs == {
        "out": "user project project project\n"
    }
    assert list((cogway.config / "cogway/results").iterdir())


def test_the_state_is_under_the_xdg_data_folder_by_default(cogway):
    cogway.run(greeting, env={"COGWAY_HOME": None, "XDG_DATA_HOME": cogway.root / "data"})
    assert cogway.runs() == []
    cogway.env["COGWAY_HOME"] = str(cogway.root / "data/cogway")
    assert len(cogway.runs()) == 1

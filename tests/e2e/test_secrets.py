"""A secret's value reaches the step and nothing else."""

import json
import sys
from pathlib import Path
from secrets import token_hex

import pytest
from harness import wait_until
from kfp import dsl
from kfp.dsl import OutputPath
from stage import chain, command_lines_with, crash, files_with, launcher_above, step


@pytest.fixture
def token(cogway):
    cogway.env["TOKEN"] = f"hf_{token_hex(12)}"
    return cogway.env["TOKEN"]


def test_a_secret_reaches_the_step_and_is_nowhere_else(cogway, stage, token):
    script = 'note sees "$TOKEN"; echo "using $TOKEN."; env >&2; echo done; hold; exit 1'
    driver = cogway.start_run(chain(step("train", script)), "--secret", "TOKEN")
    assert stage.await_note("train", "sees") == token
    wait_until(lambda: "done" in cogway.logs("train"), "the log")
    assert command_lines_with(token) == []
    assert files_with(token, cogway.home) == []
    launcher = launcher_above(stage.await_start("train"))
    assert token.encode() not in Path(f"/proc/{launcher}/environ").read_bytes()

    stage.release("train")
    driver.wait(1)
    assert cogway.logs("train").startswith("using ***.\n")
    cogway("show", "last", "train")
    cogway("why", "last", "train")
    assert files_with(token, cogway.root) == [stage.folder / "ledger"]


def test_a_secret_can_come_from_each_documented_source(cogway, stage, token):
    cogway.write("one.key", "from a file\n")
    cogway.write("keys/two.key", "from the configuration's file\n")
    cogway.write(
        "cogway.yaml", "secrets: {TOKEN: , TWO: {file: keys/two.key}, THREE: {env: TOKEN}}"
    )
    reader = step("read", 'note sees "$ONE|$TWO|$THREE|$TOKEN"')
    cogway.run(chain(reader), "--secret", "ONE=@one.key")
    assert stage.notes("read", "sees") == [
        f"from a file|from the configuration's file|{token}|{token}"
    ]


def test_a_variable_that_was_not_named_stays_with_the_caller(cogway, stage, token):
    cogway.run(chain(step("read", 'note sees "${TOKEN-nothing}"')))
    assert stage.notes("read", "sees") == ["nothing"]


def test_every_missing_secret_is_named_before_the_run(cogway, stage):
    options = ["--secret", "NO_SUCH_TOKEN", "--secret", "KEY=@absent.key"]
    errors = cogway.run(chain(step("read")), *options, status=2).errors
    assert {error["kind"] for error in errors} == {"environment"}
    assert "NO_SUCH_TOKEN" in str(errors)
    assert "absent.key" in str(errors)
    assert stage.starts == {}


@pytest.mark.parametrize(
    "configuration",
    [
        "secrets: {KEY: VALUE}",
        "secrets: [KEY=VALUE]",
        "kubernetes: {secrets: {database: {password: VALUE}}}",
    ],
)
def test_a_value_in_the_configuration_is_refused_without_being_repeated(
    cogway, token, configuration
):
    cogway.write("cogway.yaml", configuration.replace("VALUE", token))
    result = cogway.run(chain(step("read")), status=2)
    assert "given by value" in result.stderr
    assert files_with(token, cogway.root) == [cogway.folder / "cogway.yaml"]


def test_a_value_on_the_command_line_is_refused_without_being_repeated(cogway, token):
    result = cogway.run(chain(step("read")), "--secret", f"KEY={token}", status=2)
    assert "given by value" in result.stderr
    assert files_with(token, cogway.root) == []


def test_a_value_given_in_place_of_the_name_is_not_repeated(cogway, token):
    # The slip `--secret $TOKEN`.
    cogway.run(chain(step("read")), "--secret", token, status=2)
    assert files_with(token, cogway.root) == []


def test_a_secret_is_masked_when_it_arrives_in_pieces(cogway, stage, token):
    script = """
        printf 'first %.10s' "$TOKEN"; hold; echo "$TOKEN last" | cut -c 11-
        head -c 65530 /dev/zero | tr '\\0' x; echo "$TOKEN$TOKEN"; printf %.5s "$TOKEN"
    """
    driver = cogway.start_run(chain(step("print", script)), "--secret", "TOKEN")
    stage.await_start("print")
    assert wait_until(lambda: cogway.logs("print"), "the first piece") == "first "
    stage.release("print")
    driver.wait()
    assert cogway.logs("print") == f"first *** last\n{'x' * 65530}******\n{token[:5]}"


def test_a_secret_is_masked_line_by_line(cogway, stage):
    cogway.write("key.pem", "first-line-of-key\nsecond-line-of-key\n")
    script = """echo "$KEY" | sed 's/^/> /'"""
    cogway.run(chain(step("print", script)), "--secret", "KEY=@key.pem")
    assert cogway.logs("print") == "> ***\n> ***\n"


@pytest.mark.parametrize(
    "value", ['quo"te\\and\ttab', "pässwörd-€uro-🔑"], ids=["ascii", "unicode"]
)
def test_a_secret_is_masked_as_pythons_json_escapes_it(cogway, stage, value):
    script = f"""{sys.executable} -c 'import json, os; print(json.dumps([os.environ["KEY"]]))'"""
    cogway.run(chain(step("print", script)), "--secret", "KEY", env={"KEY": value})
    assert json.loads(cogway.logs("print")) == ["***"]


def test_masking_goes_on_without_the_driver(cogway, stage, token):
    driver = cogway.start_run(chain(step("print", 'hold; echo "$TOKEN"')), "--secret", "TOKEN")
    stage.await_start("print")
    crash(driver)
    stage.release("print")
    assert cogway("logs", "last", "print", "-f").stdout == "***\n"


def write_parameter():
    return step("leak", 'echo "https://me:$TOKEN@host" >"$out"', out=OutputPath(str))


def write_into_list():
    return step("leak", """echo '["'$TOKEN'"]' >"$out" """, out=OutputPath(list))


def write_as_wrong_type():
    return step("leak", 'echo "$TOKEN" >"$out"', out=OutputPath(int))


def write_metadata():
    script = """
        mkdir -p "$(dirname "$0")"
        echo '{"artifacts": {"model": {"artifacts": [{"metadata": {"key": "'$TOKEN'"}}]}}}' >"$0"
    """

    @dsl.container_component
    def leak(model: dsl.Output[dsl.Model]):
        command = ["sh", "-c", script, dsl.PIPELINE_TASK_EXECUTOR_OUTPUT_PATH_PLACEHOLDER]
        return dsl.ContainerSpec("alpine", command)

    return leak


@pytest.mark.parametrize(
    "leak", [write_parameter, write_into_list, write_as_wrong_type, write_metadata]
)
def test_a_step_fails_rather_than_have_a_secret_stored_as_its_output(cogway, stage, token, leak):
    result = cogway.run(chain(leak()), "--secret", "TOKEN", status=1)
    assert "holds the value of a secret" in result.step("leak")["detail"]
    assert files_with(token, cogway.root) == []


def test_a_short_secret_may_be_part_of_an_output_but_not_all_of_it(cogway, stage):
    @dsl.pipeline
    def both():
        step("part", 'printf administrator >"$out"', out=OutputPath(str))()
        step("whole", 'printf admin >"$out"', out=OutputPath(str))()

    result = cogway.run(both, "--secret", "NAME", env={"NAME": "admin"}, status=1)
    assert result.states == {"part": "SUCCEEDED", "whole": "FAILED"}


def test_a_rotated_secret_leaves_the_cache_valid(cogway, stage, token):
    file = cogway.compile(chain(step("read")))
    cogway.run(file, "--secret", "TOKEN")
    assert cogway.run(file, "--secret", "TOKEN", env={"TOKEN": "rotated"}).executed == set()


def test_resume_reads_secrets_again_and_cancel_needs_none(cogway, stage, token):
    cogway.run(
        chain(step("read", 'note sees "$TOKEN"; is_mended && hold')), "--secret", "TOKEN", status=1
    )
    stage.mend()
    assert "TOKEN" in cogway("resume", "last", env={"TOKEN": None}, status=2).stderr
    driver = cogway.start("resume", "last", env={"TOKEN": "rotated"})
    assert stage.await_note("read", "sees", 2) == "rotated"
    crash(driver)
    assert cogway("cancel", "last", "--json", env={"TOKEN": None}).json["state"] == "CANCELED"

"""Credentials that arrive by other means than --secret, and secrets in encoded forms."""

import base64
import contextlib
import functools
import json
import random
import shlex
import sqlite3
import string
import threading
import urllib.parse
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from api import API, Server
from harness import shell, wait_until
from kfp import dsl
from kfp.dsl import OutputPath
from stage import chain, files_with, step
from test_endpoints import PROGRAM
from test_python_environments import IMAGE, Index

PASSWORD = "q7Lm20xPwv93Ktz1"
HUB_TOKEN = "hf_" + "aBcDeFgHiJkLmNoPqRsTuVwXyZ" + "aBcDeFgH"
DATABASE_URL = f"postgres://trainer:{PASSWORD}@db.invalid/runs"


def make_pipeline(parameter_name, annotation=str):
    """Its step `use` records and prints the parameter, and fails until the stage is mended."""
    script = f'note got "${parameter_name}"; echo "${parameter_name}"; is_mended'
    return step("use", script, **{parameter_name: annotation})


def assert_not_stored_or_shown(cogway, value):
    cogway("report", "last", "-o", cogway.home / "report.html")
    shown = [cogway("show", "last"), cogway("show", "last", "use"), cogway("why", "last", "use")]
    assert [result for result in shown if value in result.stdout + result.stderr] == []
    assert files_with(value, cogway.home) == []


@pytest.mark.parametrize(
    ("name", "value", "credential"),
    [
        ("hf_token", "extra_id_7", "extra_id_7"),
        ("login", HUB_TOKEN, HUB_TOKEN),
        ("header", f"Bearer {HUB_TOKEN}", HUB_TOKEN),
        ("database", DATABASE_URL, PASSWORD),
        ("database", "postgres://trainer:sesame@db.invalid", "sesame"),
        ("database", f"jdbc:mysql://db.invalid/runs?user=a&password={PASSWORD}", PASSWORD),
        ("repository", f"https://{PASSWORD}{PASSWORD}@git.invalid/a.git", PASSWORD),
        ("phrase", "open sesame", "open sesame"),
    ],
)
@pytest.mark.parametrize("option", ["-p", "--params"])
def test_a_credential_in_a_parameter_reaches_only_the_step(
    cogway, stage, option, name, value, credential
):
    stage.mend()
    cogway.write("parameters.json", json.dumps({name: value}))
    argument = f"{name}={value}" if option == "-p" else "parameters.json"
    options = option, argument, "--secret", "DECLARED"
    result = cogway.run(make_pipeline(name), *options, env={"DECLARED": "open sesame"})
    assert stage.notes("use", "got") == [value]
    assert credential not in result.stdout + result.stderr
    assert_not_stored_or_shown(cogway, credential)


def test_a_credential_nested_in_a_parameter_is_not_stored(cogway, stage):
    stage.mend()
    value = {"hub": {"api_key": PASSWORD}, "mirrors": [f"https://me:{HUB_TOKEN}@hub.invalid"]}
    cogway.run(make_pipeline("config", dict), "-p", f"config={json.dumps(value)}")
    assert json.loads(stage.notes("use", "got")[0]) == value
    for credential in (PASSWORD, HUB_TOKEN):
        assert_not_stored_or_shown(cogway, credential)


@pytest.mark.parametrize(
    "value",
    [
        "sk-learn-baseline-2026-01-08-run-3",
        "hf_hub_download_with_retries_and_backoff",
        "docker://trainer:v1@sha256:0123456789abcdef",
        "git+https://git.invalid/a/b.git@v1",
        "abfss://container@account.invalid/data",
        "https://${USER}:${PASSWORD}@hub.invalid",
        "sqlserver://db.invalid:1433;user=me@team",
    ],
)
def test_a_value_that_only_resembles_a_credential_is_stored_and_logged(cogway, stage, value):
    stage.mend()
    result = cogway.run(make_pipeline("text"), "-p", f"text={value}")
    assert result.json["parameters"] == {"text": value}
    assert cogway.logs("use") == value + "\n"


def test_an_error_does_not_repeat_a_credential(cogway):
    file = cogway.compile(shell("use", "true", count=(int, 1)))
    for assignment in (f"hf_tokn={PASSWORD}", f"count={HUB_TOKEN}", f"a={DATABASE_URL}", PASSWORD):
        result = cogway.run(file, "-p", assignment, status=2)
        assert PASSWORD[:8] not in result.stdout + result.stderr
        assert HUB_TOKEN[:12] not in result.stdout + result.stderr


def test_resume_gets_a_secret_parameter_again_and_repeats_no_step(cogway, stage):
    @dsl.pipeline
    def pipeline(hf_token: str):
        first = step("first", hf_token=str)(hf_token=hf_token).set_caching_options(False)
        make_pipeline("hf_token")(hf_token=hf_token).after(first)

    cogway.run(pipeline, "-p", f"hf_token={PASSWORD}", status=1)
    assert "-p hf_token=VALUE" in cogway("resume", "last", status=2).stderr
    cogway("resume", "last", env={"ANY_NAME": PASSWORD}, status=1)
    cogway("resume", "last", "-p", f"hf_token={PASSWORD}", status=1)
    stage.mend()
    cogway("resume", "last", "--secret", "hf_token", env={"hf_token": "rotated"})
    assert stage.notes("use", "got") == [PASSWORD] * 3 + ["rotated"]
    assert stage.starts["first"] == 1


@pytest.mark.parametrize("value", ["extra_id_7", PASSWORD])
def test_a_condition_compares_a_secret_parameter_by_value(cogway, stage, value):
    @dsl.pipeline
    def pipeline(eos_token: str):
        with dsl.If(eos_token == value):
            step("equal")()
        with dsl.Else():
            step("different")()

    cogway.run(pipeline, "-p", f"eos_token={value}")
    assert stage.starts == {"equal": 1}
    cogway.run(pipeline, "-p", f"eos_token={value}0")
    assert stage.starts == {"equal": 1, "different": 1}


@pytest.mark.parametrize("route", ["parameter", "default", "env", "env_file", "overridden", "url"])
def test_a_value_classified_as_a_secret_changes_the_cache_key(cogway, route):
    script = 'printf %s "$eos_token$EOS_TOKEN" | wc -c >"$length"'
    measure = shell("measure", script, eos_token=str, length=OutputPath(int))

    def run(value):
        @dsl.pipeline
        def pipeline(eos_token: str = value if route == "default" else "") -> int:
            task = measure(eos_token=eos_token)
            if route == "overridden":
                task.set_env_variable("EOS_TOKEN", "in_the_file_1")
            return task.output

        cogway.write("variables", f"EOS_TOKEN={value}")
        options = {
            "parameter": ["-p", f"eos_token={value}"],
            "default": [],
            "env_file": ["--env-file", "variables"],
        }.get(route, ["--env", f"EOS_TOKEN={value}"])
        result = cogway.run(pipeline, *options)
        assert result.outputs == {"Output": len(value)}
        assert files_with("extra_id_", cogway.home) == []
        return result.executed

    form = "https://me:{}@hub.invalid" if route == "url" else "{}"
    values = [form.format(f"extra_id_{number}") for number in (0, 10, 0)]
    assert [run(value) for value in values] == [{"measure"}, {"measure"}, set()]


def test_the_stored_hash_depends_on_the_state_directory(cogway):
    file = cogway.compile(shell("use", "true", hf_token=str))
    markers = [
        cogway.run(
            file, "-p", f"hf_token={PASSWORD}", env={"COGWAY_HOME": cogway.root / home}
        ).json["parameters"]
        for home in ("home", "home", "other")
    ]
    assert markers[0] == markers[1] != markers[2]
    assert (cogway.home / "secret.key").stat().st_mode & 0o077 == 0


def test_a_resume_with_a_changed_file_value_does_not_poison_the_cache(cogway, stage):
    def write_pipeline(value):
        script = 'is_mended && printf %s "$eos_token" | wc -c >"$length"'
        return cogway.compile(step("use", script, length=OutputPath(int), eos_token=(str, value)))

    cogway.run(write_pipeline("extra_id_0"), status=1)
    stage.mend()
    write_pipeline("extra_id_10")
    assert cogway("resume", "last", "--json").outputs == {"length": 11}
    assert cogway.run(write_pipeline("extra_id_0")).outputs == {"length": 10}


@pytest.mark.parametrize(
    ("value", "credential"),
    [(DATABASE_URL, PASSWORD), (HUB_TOKEN, HUB_TOKEN), ("open sesame", "open sesame")],
)
def test_a_credential_in_a_variable_of_any_name_is_not_stored(cogway, stage, value, credential):
    cogway.env["DECLARED"] = "open sesame"
    pipeline = chain(step("use", 'note got "$SETTING"; echo "$SETTING"; is_mended'))
    cogway.run(pipeline, "--env", f"SETTING={value}", "--secret", "DECLARED", status=1)
    stage.mend()
    assert "export SETTING" in cogway("resume", "last", status=2).stderr
    cogway("resume", "last", env={"SETTING": value})
    assert stage.notes("use", "got") == [value] * 2
    assert_not_stored_or_shown(cogway, credential)


def test_credentials_in_the_text_of_a_pipeline_are_not_stored(cogway, stage):
    cogway.env["DECLARED"] = declared = "9f8e7d6c5b4a3210ffee"
    expected = f"{DATABASE_URL} {HUB_TOKEN} {declared}"
    pipeline = chain(step("use", f"note got {expected}; is_mended"))
    assert "password in a URL" in cogway.run(pipeline, "--secret", "DECLARED", status=1).stderr
    stage.mend()
    cogway("resume", "last")
    assert stage.notes("use", "got") == [expected] * 2
    for credential in (PASSWORD, HUB_TOKEN, declared):
        assert_not_stored_or_shown(cogway, credential)


def test_a_components_private_package_index_still_gets_its_password(cogway):
    index = Index(cogway.folder / "index")
    index.publish("greeting", "1")
    expected = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            is_authorized = self.headers["Authorization"] == expected
            return super().send_head() if is_authorized else self.send_error(401)

    def read_version() -> str:
        import greeting

        return greeting.VERSION

    handler = functools.partial(Handler, directory=index.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/greeting/"
        component = dsl.component(
            read_version,
            base_image=IMAGE,
            packages_to_install=[f"greeting @ {url}greeting-1-py3-none-any.whl"],
        )
        assert cogway.run(component).outputs == {"Output": "1"}
        server.shutdown()
    assert files_with(PASSWORD, cogway.home) == []


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "PIP_INDEX_URL"])
def test_the_password_of_an_inherited_url_is_masked(cogway, stage, name):
    script = f'note got "${name}"; echo "${name}" | cut -d: -f3 | cut -d@ -f1; cat "$STAGE/header"'
    header = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    (stage.folder / "header").write_text(header)
    url = f"http://me:{PASSWORD}@127.0.0.1:9"
    cogway.run(chain(step("use", script)), env={name: url})
    assert stage.notes("use", "got") == [url]
    assert header[6:-4] not in cogway.logs("use")
    assert_not_stored_or_shown(cogway, PASSWORD)


def test_a_log_hides_credentials_that_cogway_was_never_given(cogway, stage):
    text = f"{DATABASE_URL} key={HUB_TOKEN}\nGET /a?page=1&token={PASSWORD}&b=2\n"
    (stage.folder / "text").write_text(text)
    print_byte = 'dd if="$STAGE/text" bs=1 skip=$i count=1 status=none'
    bytewise = f"for i in $(seq 0 {len(text)}); do {print_byte}; done"
    cogway.run(chain(step("use", f'cat "$STAGE/text"; {bytewise}')))
    expected = "postgres://trainer:***@db.invalid/runs key=hf_***\nGET /a?page=1&token=***&b=2\n"
    assert cogway.logs("use") == expected * 2


def encode_in_every_form(secret, generator):
    raw = secret.encode()
    yield from (repr(secret), repr(raw), repr([secret + "\"'"]), json.dumps(secret))
    yield from (shlex.quote(secret), urllib.parse.quote(secret), urllib.parse.quote_plus(secret))
    for offset in range(3):
        padded = generator.randbytes(offset + 3 * generator.randrange(30)) + raw + b"\n"
        for encode in (base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes):
            yield encode(padded).decode()


@pytest.mark.parametrize("seed", range(3))
def test_no_encoded_form_of_a_random_secret_reaches_the_log(cogway, stage, seed):
    generator = random.Random(seed)
    alphabet = string.ascii_letters + string.digits + string.punctuation + " \tä€"
    secrets = {
        f"KEY_{index}": "<"
        + "".join(generator.choices(alphabet, k=generator.randint(12, 90)))
        + ">"
        for index in range(8)
    }
    cases = [
        (secret, form)
        for secret in secrets.values()
        for form in encode_in_every_form(secret, generator)
    ]
    (stage.folder / "text").write_text("\0".join(form for _, form in cases))
    script = f'dd if="$STAGE/text" bs={generator.randint(1, 200)} status=none'
    cogway.run(chain(step("use", script)), *(f"--secret={name}" for name in secrets), env=secrets)
    (log,) = cogway.home.glob("runs/*/attempts/*.log")
    for (secret, form), masked in zip(cases, log.read_text().split("\0"), strict=True):
        before, stars, after = masked.partition("***")
        assert stars and form.startswith(before) and form.endswith(after), form
        assert len(form) - len(before) - len(after) >= len(secret), form


@pytest.mark.parametrize("route", ["run", "version", "recurring", "vertex", "again"])
def test_a_credential_submitted_to_the_server_is_not_stored(cogway, stage, route):
    stage.mend()
    server = Server(cogway)
    script = f'note got "$hf_token" "$database" {HUB_TOKEN}'
    spec = yaml.safe_load(
        cogway.compile(step("use", script, hf_token=str, database=str)).read_text()
    )
    parameters = {"hf_token": "extra_id_7", "database": DATABASE_URL}
    request = {"display_name": "a", "runtime_config": {"parameters": parameters}}
    if route == "version":
        pipeline = server("POST", f"{API}/pipelines", {"display_name": "a"})["pipeline_id"]
        version = {"display_name": "a", "pipeline_spec": spec}
        server("POST", f"{API}/pipelines/{pipeline}/versions", version)
        request["pipeline_version_reference"] = {"pipeline_id": pipeline}
    else:
        request["pipeline_spec"] = spec
    path = f"{API}/runs"
    if route == "recurring":
        path = f"{API}/recurringruns"
        request["trigger"] = {"periodic_schedule": {"interval_second": 1}}
    elif route == "vertex":
        path = "/v1/projects/p/locations/l/pipelineJobs"
        request = {"pipelineSpec": spec, "runtimeConfig": {"parameterValues": parameters}}
    response = server("POST", path, request)
    assert stage.await_note("use", "got") == f"extra_id_7 {DATABASE_URL} {HUB_TOKEN}"
    if route == "recurring":
        server("DELETE", f"{path}/{response['recurring_run_id']}")
    if route == "again":
        change = {"parameters": {"hf_token": "extra_id_8"}}
        server("POST", f"/page/api/runs/{response['run_id']}:again", change)
        assert stage.await_note("use", "got", 2) == f"extra_id_8 {DATABASE_URL} {HUB_TOKEN}"
    wait_until(lambda: all(run["state"] == "SUCCEEDED" for run in cogway.runs()))
    for credential in ("extra_id_", PASSWORD, HUB_TOKEN):
        assert credential not in json.dumps(response)
        assert files_with(credential, cogway.home) == []


def test_a_recurring_run_that_was_stored_with_a_credential_still_starts(cogway, stage):
    stage.mend()
    server = Server(cogway)
    request = {
        "display_name": "a",
        "mode": "DISABLE",
        "pipeline_spec": yaml.safe_load(cogway.compile(make_pipeline("database")).read_text()),
        "runtime_config": {"parameters": {"database": "REPLACED"}},
        "trigger": {"periodic_schedule": {"interval_second": 1}},
    }
    schedule_id = server("POST", f"{API}/recurringruns", request)["recurring_run_id"]
    with contextlib.closing(sqlite3.connect(cogway.home / "state.db", timeout=30)) as store, store:
        store.execute("UPDATE catalog SET body = replace(body, 'REPLACED', ?)", [DATABASE_URL])
    server("POST", f"{API}/recurringruns/{schedule_id}:enable")
    assert stage.await_note("use", "got") == DATABASE_URL
    server("DELETE", f"{API}/recurringruns/{schedule_id}")


@pytest.mark.usefixtures("shared_environments")
def test_a_credential_in_a_service_file_reaches_only_its_replica(cogway):
    server = Server(cogway)
    service = {
        "service": {"readiness_probe": "/ready"},
        "resources": {"ports": 8080},
        "envs": {"WORD": DATABASE_URL},
        "file_mounts": {"~/serve.py": str(PROGRAM)},
        "run": "python ~/serve.py $COGWAY_PORT",
    }
    file = cogway.write("service.yaml", yaml.safe_dump(service))
    cogway("endpoint", "deploy", "e", "--service", file)
    assert server("POST", "/endpoints/e", {"instances": [1]})["predictions"] == [DATABASE_URL]
    assert files_with(PASSWORD, cogway.home) == []


def test_the_registry_refuses_a_serving_command_with_a_credential(cogway):
    serving = "--serving-image=server", "--", "serve", DATABASE_URL
    result = cogway("model", "register", "m", "--uri=.", *serving, status=2)
    assert "--secret" in result.stderr and PASSWORD not in result.stderr
    assert files_with(PASSWORD, cogway.home) == []


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("PGPASSWORD", "{}"),
        ("DB_PASS", "{}"),
        ("AWS_SECRET_ACCESS_KEY", "/{}/" + "a" * 22),
        ("DSN", "host=db user=me password={}"),
        ("STORAGE", "AccountName=a;AccountKey={}==;"),
        ("BLOB", "https://a.invalid/c?sv=1&sig={}"),
    ],
)
def test_database_and_cloud_credentials_are_neither_stored_nor_logged(cogway, name, template):
    value = "Qm7x2Lp9Zr4Tn8Vw"
    cogway.run(shell("show", f'echo "is ${name}"'), "--env", f"{name}={template.format(value)}")
    assert "***" in cogway.logs("show")
    assert files_with(value, cogway.home) == []

"""KFP's own client and command against the real server."""

import json
import subprocess
import time

import kfp
import pytest
from api import Server
from harness import wait_until
from kfp import dsl
from kfp_server_api import ApiException
from stage import chain, step

greet = step("greet", 'note said "$word" "$times"', word=str, times=(int, 1))


@dsl.pipeline(name="greeting")
def greeting(word: str = "hello", times: int = 1):
    greet(word=word, times=times).set_caching_options(False)


@pytest.fixture
def server(cogway, stage):
    return Server(cogway)


@pytest.fixture
def client(cogway, server, monkeypatch):
    monkeypatch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(cogway.root / "kfp" / "context.json"))
    return kfp.Client(server.address, existing_token=server.token)


def ended(client, run):
    return client.wait_for_run_completion(run.run_id, 60, sleep_duration=0.05)


def refusal(status, call, *arguments, **options):
    with pytest.raises(ApiException) as caught:
        call(*arguments, **options)
    assert caught.value.status == status
    return json.loads(caught.value.body)["message"]


def where(key, operation, **value):
    return json.dumps({"predicates": [{"key": key, "operation": operation} | value]})


def test_these_tests_call_every_public_method():
    with open(__file__) as file:
        source = file.read()
    names = [
        name for name in dir(kfp.Client) if name[0] != "_" and callable(getattr(kfp.Client, name))
    ]
    assert [name for name in names if f"client.{name}(" not in source] == []


def test_experiments(cogway, client):
    assert client.get_kfp_healthz().multi_user is False
    client.set_user_namespace("team")
    assert client.get_user_namespace() == "team"
    title = "a 'b' <c> & 100% ü"
    made = client.create_experiment(title, "sweeps")
    key = made.experiment_id
    assert client.create_experiment(title).experiment_id == key
    assert client.get_experiment(key).description == "sweeps"
    run = client.run_pipeline(key, "first", str(cogway.compile(greeting)))
    ended(client, run)

    client.archive_experiment(key)
    assert client.get_run(run.run_id).storage_state == "ARCHIVED"
    archived = client.list_experiments(filter=where("storage_state", 1, stringValue="ARCHIVED"))
    assert [each.display_name for each in archived.experiments] == [title]
    assert "archived" in refusal(400, client.run_pipeline, key, "x", str(cogway.compile(greeting)))
    client.unarchive_experiment(key)
    assert client.get_experiment(experiment_name=title).storage_state == "AVAILABLE"
    client.delete_experiment(key)
    refusal(404, client.get_experiment, key)
    assert client.get_experiment(client.get_run(run.run_id).experiment_id).display_name == "Default"


def test_pipelines_and_versions(cogway, client, stage):
    file = str(cogway.compile(greeting))
    key = client.upload_pipeline(file, description="says a word").pipeline_id
    assert client.get_pipeline_id("greeting") == key
    assert client.get_pipeline_id("other") is None
    assert client.get_pipeline(key).description == "says a word"
    refusal(409, client.upload_pipeline, file)
    broken = str(cogway.write("broken.yaml", "root: ["))
    assert "the uploaded file:" in refusal(400, client.upload_pipeline, broken, "broken")
    client.upload_pipeline_from_pipeline_func(greeting, "second")
    assert [each.display_name for each in client.list_pipelines().pipelines] == [
        "greeting",
        "second",
    ]

    subprocess.run(["tar", "czf", "p.tar.gz", "pipeline.yaml"], cwd=cogway.folder, check=True)
    packed = client.upload_pipeline_version(str(cogway.folder / "p.tar.gz"), "v2", key)
    other = client.upload_pipeline_version_from_pipeline_func(
        chain(step("other")), "v3", pipeline_name="greeting"
    )
    spec = client.get_pipeline_version(key, packed.pipeline_version_id).pipeline_spec
    assert spec["pipelineInfo"]["name"] == "greeting"
    for version in (packed, other):
        run = client.run_pipeline(
            None, "job", pipeline_id=key, version_id=version.pipeline_version_id
        )
        assert (
            ended(client, run).pipeline_version_reference.pipeline_version_id
            == version.pipeline_version_id
        )
    assert stage.starts == {"greet": 1, "other": 1}

    assert "versions" in refusal(400, client.delete_pipeline, key)
    versions = client.list_pipeline_versions(key, sort_by="created_at desc").pipeline_versions
    assert [each.display_name for each in versions] == ["v3", "v2", "greeting"]
    for version in versions:
        client.delete_pipeline_version(key, version.pipeline_version_id)
    client.delete_pipeline(key)
    refusal(404, client.get_pipeline, key)


def test_runs(cogway, client, stage):
    run = client.create_run_from_pipeline_func(greeting, {"word": 7, "times": 3})
    result = ended(client, run)
    assert (result.state, stage.notes("greet", "said")) == ("SUCCEEDED", ["7 3"])
    assert result.runtime_config.parameters == {"word": "7", "times": 3}
    assert [(task.display_name, task.state) for task in result.run_details.task_details] == [
        ("greet", "SUCCEEDED")
    ]
    assert result.created_at <= result.finished_at
    file = str(cogway.compile(greeting))
    message = refusal(
        400, client.create_run_from_pipeline_package, file, {"wrod": "x", "times": "many"}
    )
    assert "'word'" in message and "'times'" in message

    client.archive_run(run.run_id)
    assert (
        client.list_runs(
            filter=where("storage_state", "NOT_EQUALS", string_value="ARCHIVED")
        ).total_size
        == 0
    )
    client.unarchive_run(run.run_id)
    assert client.list_runs().runs[0].storage_state == "AVAILABLE"
    client.delete_run(run.run_id)
    refusal(404, client.get_run, run.run_id)
    assert cogway.runs() == []


def test_terminate_and_retry(cogway, client, stage):
    file = str(cogway.compile(chain(step("a"), step("b", "hold; is_mended"))))
    run = client.create_run_from_pipeline_package(file, enable_caching=False)
    stage.await_start("b")
    assert "Terminate" in refusal(400, client.delete_run, run.run_id)
    client.terminate_run(run.run_id)
    wait_until(lambda: client.get_run(run.run_id).state == "CANCELED")
    stage.release("b")
    client.runs.run_service_retry_run(run.run_id)
    assert "exit status 1" in ended(client, run).error.message
    stage.mend()
    client.runs.run_service_retry_run(run.run_id)
    assert (ended(client, run).state, stage.starts) == ("SUCCEEDED", {"a": 1, "b": 3})


def test_lists_filter_sort_and_page(client):
    names = [f"n{number * 7 % 23:02}" for number in range(23)]
    for name in names:
        client.create_experiment(name)

    def listed(**options):
        found, token = [], ""
        while token is not None:
            page = client.list_experiments(token, page_size=5, **options)
            found += [each.display_name for each in page.experiments or []]
            token = page.next_page_token
        assert page.total_size == len(found)
        return [name for name in found if name[0] == "n"]

    assert listed() == names
    assert listed(sort_by="name desc") == sorted(names, reverse=True)
    assert listed(filter=where("name", "IS_SUBSTRING", stringValue="n2"), sort_by="name") == [
        "n20",
        "n21",
        "n22",
    ]
    assert listed(filter=where("name", 6, stringValue="n02"), sort_by="name") == ["n00", "n01"]
    assert listed(filter=where("name", 8, stringValues={"values": ["n07", "' OR 1 --"]})) == ["n07"]
    assert listed(filter=where("created_at", 3, timestampValue="2020-01-01T00:00:00Z")) == names
    assert listed(filter=where("created_at", 7, timestampValue="2020-01-01T00:00:00+01:00")) == []
    assert "'name'" in refusal(400, client.list_experiments, sort_by="nam")
    refusal(400, client.list_experiments, page_token="[1]")
    refusal(400, client.list_runs, filter=where("name", 8, stringValue="x"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_recurring_runs_survive_a_restart_and_skip_nothing(cogway, client, server, stage):
    file = str(cogway.compile(greeting))

    def create(**options):
        return client.create_recurring_run(None, "job", pipeline_package_path=file, **options)

    assert "six fields" in refusal(400, create, cron_expression="*/5 * * * *")
    assert "never" in refusal(400, create, cron_expression="0 0 0 30 feb *")
    assert "'times'" in refusal(400, create, interval_second=1, params={"times": "x"})
    key = create(interval_second=1, params={"word": "[[Index]]"}).recurring_run_id
    stage.await_note("greet", "said")
    server.crash()
    time.sleep(2)
    server.start()
    stage.await_note("greet", "said", 4)
    client.disable_recurring_run(key)
    runs = client.list_runs(
        page_size=100, filter=where("recurring_run_id", 1, stringValue=key)
    ).runs
    ended(client, runs[-1])
    assert stage.notes("greet", "said") == [f"{number + 1} 1" for number in range(len(runs))]
    assert [(run.scheduled_at - runs[0].scheduled_at).seconds for run in runs] == list(
        range(len(runs))
    )

    def status():
        return client.get_recurring_run(key).status

    assert status() == "DISABLED"
    client.enable_job(key)
    assert status() == "ENABLED"
    client.disable_job(key)
    client.enable_recurring_run(key)
    assert status() == "ENABLED"
    client.delete_recurring_run(key)

    # Of the years of days since its start, only the last is made up for.
    daily = create(
        cron_expression="0 30 2 * * mon-fri",
        start_time="2020-01-01T00:00:00Z",
        end_time="2024-03-03T12:00:00Z",
        no_catchup=True,
    )
    [listed] = client.list_recurring_runs().recurring_runs
    assert listed.trigger.cron_schedule.cron == "0 30 2 * * mon-fri"
    [run] = wait_until(
        lambda: (
            client.list_runs(
                filter=where("recurring_run_id", 1, stringValue=listed.recurring_run_id)
            ).runs
        )
    )
    assert run.scheduled_at.isoformat() == "2024-03-01T02:30:00+00:00"
    ended(client, run)
    client.delete_job(daily.recurring_run_id)
    assert client.list_recurring_runs().total_size == 0


def test_the_kfp_command(cogway, server, stage):
    def kfp_command(*words):
        link = f"{server.address}/t/{server.token}"
        home = {"HOME": str(cogway.root)}
        done = subprocess.run(
            ["kfp", "--endpoint", link, *words],
            capture_output=True,
            text=True,
            env=cogway.env | home,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    kfp_command(
        "run", "create", "-e", "trial", "-r", "typed", "-f", cogway.compile(greeting), "word=1"
    )
    assert stage.await_note("greet", "said") == "1 1"
    assert "typed" in kfp_command("run", "list")

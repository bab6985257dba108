"""Who may use the server, what it bounds, and what survives it."""

import contextlib
import json
import os
import signal
import socket
import ssl
import subprocess
import urllib.request

import pytest
import yaml
from api import API, Server
from harness import shell, wait_until
from stage import chain, files_with, step, with_gpus


@pytest.fixture
def server(cogway):
    return Server(cogway)


def submit(cogway, server, pipeline, **fields):
    spec = yaml.safe_load(cogway.compile(pipeline).read_text())
    body = {"display_name": "job", "pipeline_spec": spec} | fields
    return server("POST", f"{API}/runs", body)["run_id"]


def await_state(server, run, state):
    wait_until(lambda: server("GET", f"{API}/runs/{run}")["state"] == state, f"{run} to be {state}")


def raw(server, data):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(data)
        return connection.recv(65536)


def test_every_route_demands_the_token(server):
    paths = ["/healthz", "/metrics", f"{API}/runs", "/endpoints/a", "/storage/v1/b/data/o", "/none"]
    for path in paths:
        for given in ("", "Bearer ", "Bearer ~", f"Bearer {server.token[:-1]}", server.token):
            server("GET", path, status=401, headers={"Authorization": given})
    server("GET", f"/t/{'0' * 32}/healthz", status=401)
    server("GET", f"/t/{server.token}/healthz", headers={"Authorization": ""})


def test_other_sites_and_names_are_turned_away(cogway):
    server = Server(cogway, "--allow-host", "GPU-box")
    for host in ("localhost:1", "[::1]:1", "gpu-box:1"):
        server("GET", "/healthz", headers={"Host": host, "Origin": f"http://{host}"})
    refusal = server("GET", "/healthz", status=403, headers={"Host": "other.test"})
    assert "--allow-host other.test" in refusal["message"]
    for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
        server("GET", "/healthz", status=403, headers={"Origin": origin})


def test_sizes_and_slow_clients_are_bounded(server):
    silent = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    silent.sendall(b"GET /healthz HTTP/1.1\r\nHost: loc")
    head = f"POST /t/{server.token}{API}/runs HTTP/1.1\r\nHost: localhost\r\n".encode()
    assert b" 413 " in raw(server, head + b"Content-Length: 40000000\r\n\r\n")
    assert b" 413 " in raw(server, head + b"Transfer-Encoding: chunked\r\n\r\n4000000\r\n")
    assert b" 431 " in raw(server, head + b"X: " + b"x" * 50_000 + b"\r\n\r\n")
    assert b" 400 " in raw(server, b"\x16\x03\x01 not http\r\n\r\n")
    for body in (b"", b"[]", b"{", b"[" * 100_000, b'{"display_name": 3}', b'{"a": "\xff"}'):
        server("POST", f"{API}/runs", body, status=400)
    assert "GET /apis/v1beta1/runs" in server("GET", "/apis/v1beta1/runs", status=501)["message"]
    with silent:
        assert silent.recv(1) == b""


def test_a_given_token_is_neither_printed_nor_handed_to_steps(cogway, stage):
    token = "a-long-token-1234"
    server = Server(cogway, env={"COGWAY_TOKEN": token})
    await_state(server, submit(cogway, server, step("look", "env")), "SUCCEEDED")
    assert token not in server.command.stdout + server.command.stderr
    assert files_with(token, cogway.home) == []
    assert "serves" in cogway("serve", "--port", 0, status=2).stderr
    server.crash()
    assert "at least 12" in cogway("serve", env={"COGWAY_TOKEN": "x"}, status=2).stderr


def test_other_addresses_need_tls(cogway):
    assert "--tls-certificate" in cogway("serve", "--host", "0.0.0.0", "--port", 0, status=2).stderr
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(
        f"openssl {request} {files}".split(), cwd=cogway.folder, check=True, capture_output=True
    )
    server = Server(cogway, "--tls-certificate", "cert.pem", "--tls-key", "key.pem")
    trust = urllib.request.HTTPSHandler(
        context=ssl.create_default_context(cafile=cogway.folder / "cert.pem")
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
    assert json.load(opener.open(f"{server.address}/t/{server.token}/healthz")) == {
        "multi_user": False
    }
    with contextlib.suppress(ConnectionError):
        assert b"HTTP" not in raw(server, b"GET /healthz HTTP/1.1\r\n\r\n")


def test_the_server_and_the_command_line_see_and_cancel_each_others_runs(cogway, stage, server):
    typed = cogway.start_run(step("typed", "hold"))
    stage.await_start("typed")
    sent = submit(cogway, server, step("sent", "hold"))
    stage.await_start("sent")
    runs = server("GET", f"{API}/runs")["runs"]
    assert [run["run_id"] for run in runs] == [run["run_id"] for run in reversed(cogway.runs())]
    with server.open("GET", "/metrics") as response:
        assert 'cogway_runs{state="RUNNING"} 2\n' in response.read().decode()
    server("POST", f"{API}/runs/{runs[0]['run_id']}:terminate")
    typed.wait(130)
    cogway("cancel", sent)
    await_state(server, sent, "CANCELED")


def test_a_restarted_server_resumes_its_runs_and_repeats_nothing(cogway, stage):
    server = Server(cogway, "--max-runs", 1)
    first = submit(cogway, server, chain(step("a", "hold"), step("b")))
    queued, dropped = (submit(cogway, server, step(name)) for name in ("c", "d"))
    stage.await_start("a")
    server("POST", f"{API}/runs/{dropped}:terminate")
    await_state(server, dropped, "CANCELED")
    assert server("GET", f"{API}/runs/{queued}")["state"] == "PENDING"
    server.crash()
    os.kill(int((cogway.home / "runs" / first / "lock").read_text()), signal.SIGKILL)
    stage.release("a")
    server.start()
    await_state(server, queued, "SUCCEEDED")
    await_state(server, first, "SUCCEEDED")
    assert stage.starts == {"a": 1, "b": 1, "c": 1}


def test_what_this_machine_lacks_fails_the_run_before_it_starts(cogway, stage, server):
    run = submit(cogway, server, chain(step("a"), with_gpus(step("b"), 64)))
    await_state(server, run, "FAILED")
    assert "--fit" in server("GET", f"{API}/runs/{run}")["error"]["message"]
    assert stage.starts == {}


def test_a_secret_in_a_submitted_pipeline_reaches_its_step_and_no_file(cogway, stage, server):
    secret = "0123456789abcdef-key"

    def train():
        return step("train", "note length ${#WANDB_API_KEY}")().set_env_variable(
            "WANDB_API_KEY", secret
        )

    await_state(server, submit(cogway, server, chain(train)), "SUCCEEDED")
    assert stage.notes("train", "length") == [str(len(secret))]
    assert files_with(secret, cogway.home) == []


def test_vertex_jobs_are_paged_in_either_order_past_those_whose_runs_have_gone(cogway):
    server, jobs = Server(cogway), "/v1/projects/p/locations/l/pipelineJobs"
    spec = yaml.safe_load(cogway.compile(shell("work", "true")).read_text())

    def add(names):
        for name in names:
            server("POST", jobs, {"displayName": name, "pipelineSpec": spec})
        wait_until(lambda: {run["state"] for run in cogway.runs()} == {"SUCCEEDED"})

    def pages(query):
        page = {"nextPageToken": ""}
        while "nextPageToken" in page:
            page = server("GET", f"{jobs}?pageSize=2&pageToken={page['nextPageToken']}&{query}")
            yield "".join(job["displayName"] for job in page["pipelineJobs"])

    add("xyz")
    # A run's driver holds it for a moment after its end.
    wait_until(lambda: cogway("gc", "--older-than", "0s") and not cogway.runs())
    add("bacd")
    assert list(pages("")) == ["ba", "cd"]
    assert list(pages("orderBy=create_time+desc")) == ["dc", "ab"]
    assert list(pages("orderBy=display_name&filter=display_name!=c")) == ["ab", "d"]


def test_a_run_whose_secret_the_server_lacks_is_left_as_it_is(cogway, server):
    given = {"env": {"HUB_TOKEN": "only-in-the-terminal"}, "status": 1}
    run = cogway.run(shell("work", "false"), "--secret", "HUB_TOKEN", **given).run_id
    for route in (f"{API}/runs/{run}:retry", f"/page/api/runs/{run}:again"):
        assert "HUB_TOKEN" in server("POST", route, {}, status=400)["message"]
    assert (len(cogway.runs()), cogway.show().states) == (1, {"work": "FAILED"})

"""Temporary server tokens, and replicas that only the server can reach."""

import http.client
import json
import socket
import sys
import urllib.parse

import pytest
from api import Server
from stage import chain, files_with, step
from test_ordinary_user import cogway as unprivileged_cogway  # noqa: F401

PYTHON = "/usr/bin/python3"  # Any user can run it.

REPLICA = """
import json, os, socket, sys, threading, urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.respond("up")

    def do_POST(self):
        other_port = int(self.rfile.read(int(self.headers["Content-Length"])))
        ports = [service.server_port, admin.server_port]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        urls = [f"http://localhost:{port}/" for port in [*ports, other_port]]
        self.respond({"ports": ports, "answers": [fetch_status(opener, url) for url in urls]})

    def respond(self, document):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

def fetch_status(opener, url):
    try:
        return opener.open(url, timeout=20).status
    except urllib.error.HTTPError as error:
        return error.code

admin = Server((sys.argv[1], 0), Handler)
threading.Thread(target=admin.serve_forever, daemon=True).start()
service = Server((sys.argv[1], int(os.environ["AIP_HTTP_PORT"])), Handler)
service.serve_forever()
"""


def deploy_replica(cogway, host, *options):
    """Returns the replica's ports, once it has called both of them and an outside server."""
    server = Server(cogway)
    cogway.write("image/serve.py", REPLICA)
    serving = "--serving-image", f"host:{cogway.folder / 'image'}", "--", PYTHON, "serve.py", host
    cogway("model", "register", "m", "--uri", "image", *serving)
    cogway("endpoint", "deploy", "e", "m", "--wait", "60s", *options)
    response = server("POST", "/endpoints/e", server.port)
    assert response["answers"][:2] == [200, 200]
    assert response["answers"][2] in (200, 401)
    return response["ports"]


def is_reachable(port):
    try:
        socket.create_connection(("127.0.0.1", port), timeout=0.5).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "::"])
def test_only_the_server_and_the_replica_itself_reach_its_ports(cogway, host):
    assert [is_reachable(port) for port in deploy_replica(cogway, host)] == [False, False]


def test_a_replica_is_guarded_without_privileges(unprivileged_cogway):  # noqa: F811
    ports = deploy_replica(unprivileged_cogway, "127.0.0.1")
    assert [is_reachable(port) for port in ports] == [False, False]


def test_the_guard_can_be_turned_off(cogway):
    ports = deploy_replica(cogway, "127.0.0.1", "--env", "COGWAY_REPLICA_GUARD=off")
    assert [is_reachable(port) for port in ports] == [True, True]


def call(url, path="/healthz", method="GET", body=None):
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=60)
    connection.request(method, parts.path + path, body)
    return connection.getresponse()


def test_a_steps_token_is_its_own_and_expires_with_its_run(cogway, stage):
    server = Server(cogway)
    (cogway.folder / "data").mkdir()
    script = 'env >"$STAGE/variables"; note url "$COGWAY_SERVER"; hold'
    options = "--vertex=local", "--bucket=gs://data=data"
    driver = cogway.start_run(chain(step("call", script)), *options)
    url = stage.await_note("call", "url")
    assert files_with(server.token, stage.folder) == []
    upload = call(url, "/upload/storage/v1/b/data/o?uploadType=resumable", "POST", '{"name": "a"}')
    assert upload.headers["Location"].startswith(url)
    token, run_id, attempt = url.split("~")
    assert call(token).status == call(f"{token}~{run_id[::-1]}~{attempt}").status == 401

    server.crash()
    server.start()
    assert call(url).status == 200
    stage.release("call")
    driver.wait()
    assert call(url).status == 401


def test_the_token_of_exec_is_not_printed_and_expires_with_the_command(cogway, stage):
    server = Server(cogway)
    file = cogway.compile(step("use", 'note got "$DATABASE"'))
    script = f"""
import json, os, kfp
json.dump(dict(os.environ), open("variables.json", "w"))
kfp.Client().create_run_from_pipeline_package({str(file)!r}).wait_for_run_completion(60)
"""
    database = "postgres://me:q7Lm20xPwv93Ktz1@db.invalid"
    options = "--runtime=host", "--env", f"DATABASE={database}"
    result = cogway("exec", *options, "--", sys.executable, "-c", script)
    assert f"Run details: {server.address}/#/runs/" in result.stdout
    assert stage.notes("use", "got") == [database]
    assert files_with(database, cogway.home) == files_with(server.token, cogway.folder) == []
    url = json.loads((cogway.folder / "variables.json").read_text())["COGWAY_SERVER"]
    assert call(url).status == 401

"""Work that goes through `cogway serve`. Each sample starts a server of its own."""

import contextlib
import http.client
import json
import os
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from bench.contenders import COGWAY
from bench.measure import BenchError, Contender, Sample

REQUESTS = 3000
NGINX = "/usr/sbin/nginx"


class Server:
    def __init__(self, folder: Path, *, is_fresh: bool = True) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=folder)) if is_fresh else folder
        self.env = os.environ | {"COGWAY_HOME": str(self.folder / "home")}
        command = [str(COGWAY), "serve", "--port=0", "--runtime=host", "--no-cache", "--json"]
        self.process = subprocess.Popen(
            command, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert self.process.stdout is not None
        ready = json.loads(self.process.stdout.readline())
        self.port, self.prefix = int(ready["address"].rpartition(":")[2]), f"/t/{ready['token']}"
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def command(self, *words: str) -> Any:
        done = subprocess.run(
            [COGWAY, *words], env=self.env, cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise BenchError(done.stderr)
        return json.loads(done.stdout)

    def call(self, path: str, body: str | None = None) -> Any:
        self.connection.request("POST" if body else "GET", self.prefix + path, body)
        response = self.connection.getresponse()
        if response.status != 200:
            raise BenchError(response.read().decode())
        return json.load(response)

    def count(self, state: str) -> int:
        with contextlib.closing(sqlite3.connect(self.folder / "home/state.db")) as store:
            return int(
                store.execute(
                    "SELECT count(*) FROM runs WHERE is_removed = 0 AND state = ?", [state]
                ).fetchone()[0]
            )


def peak_bytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def median_seconds(action: Callable[[], object], times: int) -> float:
    samples = []
    for _ in range(times):
        start = time.perf_counter()
        action()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def _latency(port: int, path: str) -> float:
    request = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{{}}".encode()
    with socket.create_connection(("127.0.0.1", port)) as connection:

        def ask() -> None:
            connection.sendall(request)
            answer = b""
            while not answer.endswith(b"predicted"):
                if not (piece := connection.recv(4096)) or b" 200 " not in (
                    answer := answer + piece
                ):
                    raise BenchError(f"port {port} answered {answer!r}")

        return median_seconds(ask, REQUESTS)


def _nginx_configuration(servers: str) -> str:
    paths = "".join(
        f"{kind}_temp_path .; " for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    return (
        "daemon off; master_process off; pid pid; events {} "
        f"http {{ {paths} access_log off; keepalive_requests 1000000; {servers} }}"
    )


@contextlib.contextmanager
def _endpoint(folder: Path) -> Iterator[tuple[Server, int]]:
    """Each replica is an nginx with a fixed answer, so that little but the proxy is timed."""
    with contextlib.closing(Server(folder)) as server:
        text = _nginx_configuration(
            "server { listen 127.0.0.1:$AIP_HTTP_PORT; return 200 predicted; }"
        )
        script = f'cd; echo "{text}" >conf; exec {NGINX} -e stderr -p "$PWD" -c conf'
        server.command(
            "model",
            "register",
            "m",
            "--json",
            "--uri=.",
            "--serving-image=none",
            "--",
            "sh",
            "-c",
            script,
        )
        server.command("endpoint", "deploy", "e", "m", "--runtime=host", "--json")
        # The baselines connect to a replica directly, which only an unguarded one allows.
        options = "--runtime=host", "--env=COGWAY_REPLICA_GUARD=off", "--json"
        shown = server.command("endpoint", "deploy", "open", "m", *options)
        try:
            yield server, shown["deployments"][0]["replicas"][0]["port"]
        finally:
            for name in ("e", "open"):
                server.command("endpoint", "delete", name, "--json")


def proxies(folder: Path) -> list[Contender]:
    def through_cogway() -> Sample:
        with _endpoint(folder) as (server, replica):
            added = _latency(server.port, f"{server.prefix}/endpoints/e") - _latency(replica, "/")
            return Sample(added, peak_bytes(server.process.pid))

    def through_nginx() -> Sample:
        with _endpoint(folder) as (server, replica):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            forward = (
                'proxy_pass http://replica; proxy_http_version 1.1; proxy_set_header Connection "";'
            )
            (server.folder / "conf").write_text(
                _nginx_configuration(
                    f"upstream replica {{ server 127.0.0.1:{replica}; keepalive 8; }} "
                    f"server {{ listen 127.0.0.1:{port}; location / {{ {forward} }} }}"
                )
            )
            nginx = subprocess.Popen([NGINX, "-e", "stderr", "-p", server.folder, "-c", "conf"])
            try:
                while not (server.folder / "pid").exists() and nginx.poll() is None:
                    time.sleep(0.01)
                return Sample(_latency(port, "/") - _latency(replica, "/"), peak_bytes(nginx.pid))
            finally:
                nginx.kill()
                nginx.wait()

    return [Contender("cogway serve", through_cogway), Contender("nginx", through_nginx)]


def _request_for(spec: Path) -> str:
    return json.dumps({"display_name": "job", "pipeline_spec": yaml.safe_load(spec.read_text())})


def submissions(spec: Path, count: int) -> Contender:
    def run() -> Sample:
        with contextlib.closing(Server(spec.parent)) as server:
            body, start = _request_for(spec), time.perf_counter()
            for _ in range(count):
                server.call("/apis/v2beta1/runs", body)
            while server.count("PENDING") + server.count("RUNNING") + server.count("PENDING") > 0:
                time.sleep(0.02)
            if (succeeded := server.count("SUCCEEDED")) != count:
                raise BenchError(f"{succeeded} of {count} runs succeeded")
            return Sample(time.perf_counter() - start, peak_bytes(server.process.pid))

    return Contender(f"Cogway's own {count:,}", run)

"""A running `cogway serve`, and plain HTTP calls to it."""

import http.client
import json
import signal
import urllib.parse

from harness import wait_until

API = "/apis/v2beta1"


class Server:
    def __init__(self, cogway, *options, env=None):
        self._start = lambda: cogway.start(
            "serve", "--port", 0, "--runtime", "host", "--json", *options, env=env
        )
        self._token = (env or {}).get("COGWAY_TOKEN")
        self.start()

    def start(self):
        self.command = self._start()
        wait_until(
            lambda: self.command.stdout.endswith("\n") or self.command.process.poll() is not None,
            "the server",
        )
        ready = json.loads(self.command.stdout)
        self.address, self.token = ready["address"], ready["token"] or self._token
        self.port = urllib.parse.urlsplit(self.address).port

    def crash(self):
        self.command.send(signal.SIGKILL)
        self.command.wait(-signal.SIGKILL)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def open(self, method, path, body=None, headers=None, connection=None):
        connection = connection or self.connect()
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        connection.request(
            method, path, data, {"Authorization": f"Bearer {self.token}"} | (headers or {})
        )
        return connection.getresponse()

    def __call__(self, method, path, body=None, status=200, **options):
        with self.open(method, path, body, **options) as response:
            text = response.read().decode()
        assert response.status == status, text
        return json.loads(text)

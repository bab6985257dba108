#!/usr/bin/env python3
"""A model server that answers with its model's file `word`, which it fetches as Vertex's do."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote
from urllib.request import urlopen

URI = os.environ["AIP_STORAGE_URI"]
assert URI.startswith("gs://"), URI
bucket, _, name = f"{URI[5:].rstrip('/')}/word".partition("/")
STORAGE = os.environ["STORAGE_EMULATOR_HOST"]
with urlopen(f"{STORAGE}/download/storage/v1/b/{bucket}/o/{quote(name, '')}?alt=media") as file:
    WORD = file.read().decode()


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, document):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def do_GET(self):
        self.answer(200 if self.path == os.environ["AIP_HEALTH_ROUTE"] else 404, {})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != os.environ["AIP_PREDICT_ROUTE"] or not request.get("instances"):
            self.answer(400, {"error": "nothing to predict"})
        else:
            self.answer(200, {"predictions": [f"{WORD} {each}" for each in request["instances"]]})


if WORD == "slow":
    time.sleep(5.5)  # Longer than the server holds an answer.
if WORD == "crash":
    sys.exit("the weights are damaged")
ThreadingHTTPServer(("127.0.0.1", int(os.environ["AIP_HTTP_PORT"])), Handler).serve_forever()

"""A model server under Vertex's contract. Its model is a folder with a file `word`."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = os.environ.get("AIP_STORAGE_URI")
WORD = (Path(FOLDER) / "word").read_text() if FOLDER else os.environ["WORD"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_arguments):
        pass

    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        is_sick = WORD == "sick" and (Path(FOLDER) / "word").read_text() != "well"
        is_healthy = self.path == os.environ.get("AIP_HEALTH_ROUTE", "/ready") and not is_sick
        self.answer(200 if is_healthy else 503, {})

    def do_POST(self):
        if int(self.headers["Content-Length"]) > 1 << 20:
            self.close_connection = True
            self.answer(413, {})
            return
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/stream":
            facts = {
                "pid": os.getpid(),
                "gpus": os.environ["CUDA_VISIBLE_DEVICES"],
                "secret": os.environ.get("HF_TOKEN", "")[::-1],
                "token": self.headers["Authorization"],
            }
            self.answer(200, {"predictions": [WORD for _ in request["instances"]]} | facts)
            return
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"6\r\nfirst\n\r\n")
        while not Path(request["until"]).exists():
            time.sleep(0.02)
        self.wfile.write(f"{len(WORD):x}\r\n{WORD}\r\n0\r\n\r\n".encode())


if WORD == "crash":
    sys.exit("the weights are damaged")
port = int(sys.argv[1] if sys.argv[1:] else os.environ["AIP_HTTP_PORT"])
ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()

"""A network path to a local server that a test can cut."""

import contextlib
import select
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"http://127.0.0.1:{self.server_address[1]}"
        self.is_down = False
        self._upstream = ("127.0.0.1", int(upstream.rpartition(":")[2]))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _address):
        with socket.create_connection(self._upstream) as server, contextlib.suppress(OSError):
            while not self.is_down:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    break
                (server if source is client else client).sendall(data)

    def server_close(self):
        self.shutdown()
        super().server_close()

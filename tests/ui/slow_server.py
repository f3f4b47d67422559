"""A proxy before `spacekit ui` that can hold changes back, for any browser."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class SlowServer(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, link):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.is_open = urlsplit(link).port, threading.Event()
        self.link = link.replace(f":{self.port}/", f":{self.server_address[1]}/")
        self.is_open.set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    @contextmanager
    def holding(self):
        self.is_open.clear()
        try:
            yield
        finally:
            self.is_open.set()


class _Connection(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as page:
            threading.Thread(target=self._pass_on, args=[page, self.request], daemon=True).start()
            self._pass_on(self.request, page)

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if data.startswith(b"POST /do/"):
                    self.server.is_open.wait()
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

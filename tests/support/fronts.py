"""Loopback fronts that make a real SFTP or WebDAV server misbehave."""

import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer


@contextmanager
def _serving(front):
    front.daemon_threads, front.block_on_close = True, False
    front.port = front.server_address[1]
    front.handle_error = lambda *arguments: None  # Clients are killed on purpose.
    with front:
        thread = threading.Thread(target=front.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield front
        finally:
            front.shutdown()
            thread.join()


def relay(server):
    """Passes bytes on. Once `budget` more have passed, it sets `is_spent` and stalls or cuts."""

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", server.port)) as far:
                back = threading.Thread(target=self.pump, args=(far, self.request), daemon=True)
                back.start()
                self.pump(self.request, far)
                back.join()

        def pump(self, source, sink):
            with suppress(OSError):
                while data := source.recv(1 << 16):
                    if front.budget is not None:
                        front.budget -= len(data)
                    if front.budget is None or front.budget > 0:
                        sink.sendall(data)
                        continue
                    front.is_spent.set()
                    if not front.stalls:
                        break
            for end in (source, sink):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    front = ThreadingTCPServer(("127.0.0.1", 0), Handler)
    front.budget, front.stalls, front.is_spent = None, False, threading.Event()
    return _serving(front)


def webdav_front(server):
    """`edit(verb, path, forward)` returns a status and body. `forward()` gets the server's own."""
    theirs = ssl.create_default_context(cafile=server.env["RCLONE_CA_CERT"])

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self):
            sent, headers = self.rfile.read(int(self.headers.get("Content-Length", 0))), {}

            def forward():
                line = HTTPSConnection("127.0.0.1", server.port, context=theirs)
                line.request(self.command, self.path, sent, dict(self.headers))
                response = line.getresponse()
                headers.update((n, v) for n, v in response.getheaders() if n == "Content-Range")
                try:
                    return response.status, response.read()
                finally:
                    line.close()

            front.requests.append((self.command, self.path))
            status, body = front.edit(self.command, self.path, forward)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = do_PROPFIND = do_MKCOL = do_MOVE = do_DELETE = answer

        def log_message(self, *arguments):
            pass

    front = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    ours = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ours.load_cert_chain(server.folder / "server.pem")
    front.socket = ours.wrap_socket(front.socket, server_side=True)
    front.edit, front.requests = lambda verb, path, forward: forward(), []
    return _serving(front)

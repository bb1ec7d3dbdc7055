"""A loopback server for one function: request in, (status, headers, body) out."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, address):
        """Clients hang up on purpose in many tests."""


@contextmanager
def serving(answer):
    """`answer` gets the request, with `command`, `path`, `headers` and `body`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            pairs = list(headers.items()) if isinstance(headers, dict) else list(headers)
            length = next((int(v) for k, v in pairs if k == "Content-Length"), len(body))
            self.close_connection |= length != len(body)
            self.send_response(status)
            for name, value in [p for p in pairs if p[0] != "Content-Length"]:
                self.send_header(name, value)
            self.send_header("Content-Length", length)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond  # noqa: N815

        def log_message(self, *args):
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

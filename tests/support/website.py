"""A website on loopback whose pages a test sets."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn

from tests.support.network import LOOPBACK


def page(title, text="", *links, head=""):
    items = "".join(f'<li><a href="{link}">Read about {link}</a></li>' for link in links)
    return f"<title>{title}</title>{head}<main><h1>{title}</h1><p>{text}</p><ul>{items}</ul></main>"


class Website(ThreadingMixIn, HTTPServer):
    """A page is its HTML, or (status, headers, body), or a function that takes the handler."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__((LOOPBACK, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.pages, self.otherwise, self.requests = {}, (404, {}, ""), []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        TCPServer.server_bind(self)  # HTTPServer's own looks up a name

    def handle_error(self, *_):
        pass  # the importer hangs up on pages that are too large or too slow

    @property
    def paths(self):
        return [path for path, _ in self.requests]

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        answer = self.server.pages.get(self.path, self.server.otherwise)
        if callable(answer) and (answer := answer(self)) is None:
            return
        status, headers, body = (200, {}, answer) if isinstance(answer, str) else answer
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {
            "Content-Type": "text/html",
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

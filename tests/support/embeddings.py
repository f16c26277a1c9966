"""A stand-in for OpenAI's embeddings endpoint. Texts on the same topic get similar vectors."""

import base64
import json
import random
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.network import LOOPBACK

TOPICS = [("refund", "money back"), ("deliver", "courier"), ("allerg", "hazelnut")]


def vector(text, model):
    topics = [one[0] for one in TOPICS if any(word in text.lower() for word in one)]
    numbers = random.Random(f"{model} {topics or text}")
    return [numbers.gauss(0, 1) for _ in range(300)]


class Embedder(ThreadingHTTPServer):
    """`fault(texts)` may return a status and a body, to send in place of the vectors."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}/v1"
        self.requests, self.keys = [], set()
        self.fault, self.packs = lambda texts: None, False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request["input"])
        self.server.keys.add(self.headers["Authorization"])
        vectors = [vector(text, request["model"]) for text in request["input"]]
        if self.server.packs:
            vectors = [base64.b64encode(struct.pack("<300f", *one)).decode() for one in vectors]
        data = [{"index": place, "embedding": one} for place, one in enumerate(vectors)]
        status, body = self.server.fault(request["input"]) or (200, {"data": data[::-1]})
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass

"""A process that stands between the store and a bucket, counts the requests, and injects faults.

Its argument is Azurite's port; with none it starts moto. It prints its own port. It cannot be a thread of the tests,
since deltalake holds the interpreter's lock during some requests.

POST /_control sets the fault, as JSON, and returns the requests since the last call. A fault applies to the requests
whose "METHOD PATH" matches `match`: to each `every`th of them, at most `times` times. Its `action` is:
throttle (503); deny (403, echoing the headers); drop (close without forwarding); cut (forward, then close).
With `kill`, that process gets SIGKILL before the connection closes.
"""

import json
import logging
import os
import re
import signal
import sys
import threading
from contextlib import nullcontext
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

lock, puts, fault, seen = threading.Lock(), threading.Lock(), {}, []


class Proxy(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle_any(self):
        body, line = self.rfile.read(int(self.headers.get("Content-Length", 0))), f"{self.command} {self.path}"
        with lock:
            if self.path == "/_control":
                self.reply(200, json.dumps(seen).encode())
                seen.clear(), fault.clear(), fault.update(json.loads(body))
                return
            action = None
            if fault and re.search(fault["match"], line) and fault.get("times", 1):
                fault["matched"] = fault.get("matched", 0) + 1
                if fault["matched"] % fault.get("every", 1) == 0:
                    action, fault["times"] = fault["action"], fault.get("times", 1) - 1
            seen.append([line, action])
        if action == "throttle":
            return self.reply(503, b"<Error><Code>SlowDown</Code></Error>")
        if action == "deny":
            return self.reply(403, f"<Error><Message>Refused: {self.path} {self.headers}</Message></Error>".encode())
        if action != "drop":
            upstream = HTTPConnection("127.0.0.1", self.server.upstream)
            with puts if self.command == "PUT" else nullcontext():  # moto checks a condition and writes in two steps.
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
            data = answer.read()
            upstream.close()
        if action is None:
            return self.reply(answer.status, data, answer.getheaders())
        if "kill" in fault:
            os.kill(fault["kill"], signal.SIGKILL)
        self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    def reply(self, status, data, headers=()):
        headers = {name.lower(): value for name, value in headers}
        self.send_response_only(status)
        for name, value in ({"content-length": len(data)} | headers).items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *arguments):
        """Clients are killed on purpose."""


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), Proxy)
    if sys.argv[1:]:
        server.upstream = int(sys.argv[1])
    else:
        from moto.moto_server.werkzeug_app import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        moto = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
        threading.Thread(target=moto.serve_forever, daemon=True).start()
        server.upstream = moto.server_port
    print(server.server_port, flush=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()  # Ends with the process that started it.

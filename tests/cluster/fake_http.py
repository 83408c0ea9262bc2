"""A JSON server on loopback, with routes, a log of its requests, and faults on demand."""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class ApiError(Exception):
    """An error in the format of Google's APIs."""

    def __init__(self, code, status, message, reason=""):
        super().__init__(message)
        self.code = code
        self.body = {"error": {"code": code, "status": status, "message": message}}
        if reason:
            self.body["error"]["errors"] = [{"reason": reason, "message": message}]


class DropConnection(Exception):
    """Closes the connection with no reply."""


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict
    code: int = 0  # The route's HTTP status; 0 if it was never reached.

    def __str__(self):
        return f"{self.method} {self.path}"


@dataclass
class Fault:
    pattern: str
    effect: Callable
    after: bool
    times: int
    skip: int
    injected: threading.Event = field(default_factory=threading.Event)


def fail(error):
    def effect():
        raise error

    return effect


class JsonServer:
    def __init__(self):
        self.requests = []
        self.lock = threading.RLock()
        self._routes = []
        self._faults = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def route(self, pattern, handler):
        """`pattern` matches "METHOD /path". The handler gets the request and the groups."""
        self._routes.append((re.compile(pattern), handler))

    def inject(self, pattern, effect, after=False, times=1, skip=0):
        """Calls `effect`, which may raise, before or after requests that match are served."""
        fault = Fault(pattern, effect, after, times, skip)
        self._faults.append(fault)
        return fault

    def list_served_requests(self, pattern):
        """The requests that match and had an effect."""
        return [r for r in self.requests if r.code == 200 and re.search(pattern, str(r))]

    def authorize(self, request):
        """Raises if the request may not be served."""

    def serve(self, request):
        self.requests.append(request)
        self._inject_faults(request, after=False)
        with self.lock:
            try:
                self.authorize(request)
                reply = json.dumps(self._dispatch(request))
            except ApiError as error:
                request.code = error.code
                raise
            request.code = 200
        self._inject_faults(request, after=True)
        return reply

    def _dispatch(self, request):
        for pattern, handler in self._routes:
            if match := pattern.fullmatch(str(request)):
                return handler(request, *map(unquote, match.groups()))
        raise ApiError(404, "NOT_FOUND", f"Not found: {request}")

    def _inject_faults(self, request, after):
        for fault in self._faults:
            if fault.after == after and fault.times and re.search(fault.pattern, str(request)):
                if fault.skip:
                    fault.skip -= 1
                    continue
                fault.times -= 1
                fault.injected.set()
                fault.effect()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        url = urlsplit(self.path)
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        is_form = "urlencoded" in self.headers.get("Content-Type", "")
        body = dict(parse_qsl(text)) if is_form else json.loads(text or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        try:
            code, reply = 200, self.server.owner.serve(request)
        except ApiError as error:
            code, reply = error.code, json.dumps(error.body)
        except DropConnection:
            self.close_connection = True
            return
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    do_GET = do_POST = do_PUT = do_DELETE = handle_request

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # Tests kill the client.
            self.close_connection = True

    def log_message(self, *_):
        pass

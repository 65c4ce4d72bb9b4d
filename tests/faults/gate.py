"""Where the three proxies meet: every call is recorded here, and offered to the armed fault."""

import json
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.faults import calls
from tests.faults.calls import Call

# Takes the interpreter's place when the lab provider runs its command.
_SHIM = """#!{python} -IS
import json, socket, sys
body = json.dumps(sys.argv[1:]).encode()
with socket.create_connection(("127.0.0.1", {port})) as link:
    link.sendall(b"POST /provider HTTP/1.0\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body) + body)
    status = link.makefile().readline()
sys.exit(0 if " 204 " in status else "refused by the proxy")
"""


class Gate:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.last_call = time.monotonic()
        self.open(None)

    def open(self, fault) -> None:
        """Begin a new recording."""
        self.recording: dict[str, Call] = {}
        self.tried: list[Call] = []
        self.done: list[Call] = []
        self._counts: Counter[str] = Counter()
        self._fault = fault

    def before(self, call: Call | None) -> int | None:
        if call is None:
            return None
        self.last_call = time.monotonic()
        self.tried.append(call)
        return self._fault and self._fault.before(self._name(call), call)

    def after(self, call: Call | None) -> int | None:
        if call is None:
            return None
        self.last_call = time.monotonic()
        with self._lock:
            name, is_repeat = self._name(call), call.label in self._counts
            self._counts[call.label] += 1
            self.done.append(call)
            if not (is_repeat and call.coalesced):
                self.recording[name] = call
        return self._fault and self._fault.after(name, call)

    def _name(self, call: Call) -> str:
        earlier = self._counts[call.label]
        return f"{call.label} #{earlier + 1}" if earlier else call.label


class ApiSide:
    """The gate, as `ApiProxy` calls it."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def before(self, request):
        return self._gate.before(calls.to_api(request))

    def after(self, request):
        return self._gate.after(calls.to_api(request))


class Switchboard(ThreadingHTTPServer):
    """The gate, as the simulator's tap and the provider's shim call it."""

    def __init__(self, gate: Gate, directory: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.gate, self.shim = gate, directory / "provider"
        self.shim.write_text(_SHIM.format(python=sys.executable, port=self.server_port))
        self.shim.chmod(0o700)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        gate = self.server.gate
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/provider":
            call = calls.to_provider(body[body.index("node") + 1])
            refusal = gate.before(call) or _run(body) or gate.after(call)
        else:
            refusal = (gate.before if self.path == "/before" else gate.after)(calls.to_pod(**body))
        with suppress(ConnectionError):  # the caller may have been killed meanwhile
            self.send_response(refusal or 204)
            self.end_headers()

    def log_message(self, *_):
        pass


def _run(arguments: list[str]) -> int | None:
    done = subprocess.run([sys.executable, *arguments], capture_output=True)
    return 500 if done.returncode else None

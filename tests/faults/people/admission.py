"""A policy that refuses, or a webhook that mutates, one write and every later one to its object."""

import json
import time

from shared.api.merging import overlay
from tests.faults.calls import Call, to_api
from tests.faults.faults.base import Fault
from tests.faults.people.attempt import Attempt, Undo
from tests.faults.points import Point
from tests.support.proxy import Request

_MARK = {"platform.example/admitted": "true"}
# How long a refusal lasts when it is of the very status or Event that would tell of it.
_UNTOLD_SECONDS = 3


def _target(request: Request) -> tuple[str, str, str]:
    body = json.loads(request.body or "{}")
    name = request.name or body.get("metadata", {}).get("name", "")
    return request.plural, "" if request.plural == "events" else name, request.subresource


class Admission(Fault):
    def __init__(self, attempt: Attempt, point: Point) -> None:
        super().__init__(attempt.site, point.at)
        self.attempt = attempt
        self._call: Call | None = None
        self._target: tuple[str, str, str] | None = None

    def before(self, name: str, call: Call) -> None:
        if self.is_due(name):
            self._call = call

    def after(self, name: str, call: Call) -> None:
        """Admission comes before the call, or not at all."""

    def covers(self, request: Request) -> bool:
        if self._call and self._target is None and to_api(request) == self._call:
            self._target = _target(request)
            self.begin(self._target[1], self._call)
        return self._target == _target(request)

    def lift(self) -> None:
        self._call = self._target = None

    def begin(self, name: str, call: Call) -> None:
        raise NotImplementedError

    def judge(self, request: Request) -> int | None:
        """A status refuses the request."""
        raise NotImplementedError


class Refusal(Admission):
    """It lasts until a complaint names the object."""

    def begin(self, name: str, call: Call) -> None:
        if call.coalesced:
            self.later(lambda: (time.sleep(_UNTOLD_SECONDS), self.lift()))
        else:
            self.attempt.followed.clear()  # an earlier refusal may have had the same words
            self.attempt.undos.append(Undo(name, self.lift))

    def judge(self, request: Request) -> int:
        return 403


class Mutation(Admission):
    """It marks the object and its pods, gives them a toleration and a sidecar, and moves images."""

    def begin(self, name: str, call: Call) -> None:
        self.attempt.expected = None

    def judge(self, request: Request) -> None:
        body = json.loads(request.body or "null")
        if request.verb == "delete" or request.subresource or not isinstance(body, dict):
            return
        marks = {"labels": _MARK, "annotations": _MARK}
        metadata = body.get("metadata", {})
        body["metadata"] = metadata | {k: (metadata.get(k) or {}) | v for k, v in marks.items()}
        pod = body.get("spec", {}).get("template", {}).get("spec", {})
        if "containers" in pod:
            for each in pod["containers"]:
                each["image"] = f"mirror.example/{each['image'].removeprefix('mirror.example/')}"
            sidecar = {"containers": [{"name": "platform-agent", "image": "agent:1"}]}
            pod["containers"] = overlay(pod, sidecar)["containers"]
        # A webhook sees the whole object, whereas a list in a patch would replace the stored one.
        if "tolerations" in pod or (pod and request.verb == "create"):
            pod["tolerations"] = [*(pod.get("tolerations") or ()), {"key": "platform.example/pool"}]
        request.body = json.dumps(body).encode()

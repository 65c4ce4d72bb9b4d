"""Creating a resource that runs once, and following it to its end."""

import json
from dataclasses import dataclass

import typer

from services.cli.actors import signed
from services.cli.errors import TIMED_OUT, CommandError
from services.cli.hints import where
from services.cli.options import Format
from services.cli.progress import follow
from services.cli.text import parse_seconds
from shared.api.kinds import Kind
from shared.api.objects import Obj, key_of, name_of
from shared.api.task import TaskPhase
from shared.kube.client import Kube


@dataclass(frozen=True)
class Request:
    kind: Kind
    noun: str
    wait: bool
    timeout: str | None
    output: Format
    to_stderr: bool = False  # progress goes there, as with JSON

    def __post_init__(self) -> None:
        self._seconds()  # a bad one is refused before anything is created

    async def submit(self, kube: Kube, obj: Obj) -> Obj:
        obj = await signed(kube, obj)
        created = await kube.create(self.kind, obj)
        quietly = self.to_stderr or self.output is Format.JSON
        typer.echo(f"{self.kind.name.lower()}/{name_of(created)} created", err=quietly)
        if not (self.wait or self.timeout):
            return created
        return await follow(
            kube,
            self.kind,
            created,
            describe=_progress,
            done=lambda latest: phase_of(latest) in (TaskPhase.SUCCEEDED, TaskPhase.FAILED),
            seconds=self._seconds(),
            to_stderr=quietly,
        )

    def conclude(self, result: Obj) -> None:
        namespace, name = key_of(result)
        if self.output is Format.JSON:
            print(json.dumps(result, indent=2))
        if phase_of(result) == TaskPhase.FAILED:
            raise CommandError(f"{self.noun} {name} failed: {result['status'].get('message', '')}")
        if (self.wait or self.timeout) and phase_of(result) != TaskPhase.SUCCEEDED:
            raise CommandError(
                f"{self.noun} {name} has not ended after {self.timeout}, and goes on.\n"
                f"See `kubectl get {self.kind.name.lower()} {name} {where(namespace)} -o wide`.",
                TIMED_OUT,
            )

    def _seconds(self) -> float | None:
        return parse_seconds(self.timeout) if self.timeout else None


def phase_of(obj: Obj) -> str:
    return str((obj.get("status") or {}).get("phase", TaskPhase.PENDING))


def _progress(obj: Obj) -> str:
    status = obj.get("status") or {}
    return " · ".join(filter(None, (phase_of(obj), status.get("progress"), status.get("message"))))

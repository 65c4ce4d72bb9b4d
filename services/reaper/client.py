"""Reaper's REST API."""

from collections.abc import Mapping
from typing import Any, assert_never

import aiohttp
import orjson
from pydantic import TypeAdapter
from yarl import URL

from services.reaper import commands
from services.reaper.commands import Call
from services.reaper.facts import Inventory, Run, Schedule
from shared.api.node import JMX_PORT

_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=3)  # some calls wait for JMX
_QUOTED = 200  # characters of a refusal
_NAMES = TypeAdapter(frozenset[str])
_SCHEDULES = TypeAdapter(tuple[Schedule, ...])
_RUNS = TypeAdapter(tuple[Run, ...])


class ReaperError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None if no answer came


class ReaperClient:
    def __init__(
        self, session: aiohttp.ClientSession, url: URL, username: str, password: str
    ) -> None:
        self._session, self._url = session, url
        self._login = {"username": username, "password": password}
        self._token: str | None = None

    async def inventory(self, cluster: str) -> Inventory:
        # The list of clusters is up to 10 s old. Asking for one by name needs JMX to answer.
        clusters = await self.request("GET", "/cluster")
        schedules = await self.request("GET", "/repair_schedule")
        runs = await self.request("GET", f"/repair_run/cluster/{cluster}")
        try:
            return Inventory(
                _NAMES.validate_json(clusters),
                _SCHEDULES.validate_json(schedules),
                _RUNS.validate_json(runs),
            )
        except ValueError:
            raise ReaperError("its lists are not in the form of Reaper 4's") from None

    async def jmx_problem(self, cluster: str) -> str | None:
        """Listing a registered cluster's tables makes Reaper ask a member."""
        try:
            await self.request("GET", f"/cluster/{cluster}/tables")
        except ReaperError as error:
            return None if error.status == 404 else str(error)
        return None

    async def perform(self, call: Call) -> None:
        match call:
            case commands.Register(seed):
                await self.request("POST", "/cluster", {"seedHost": seed, "jmxPort": JMX_PORT})
            case commands.Unregister(cluster):
                await self.request("DELETE", f"/cluster/{cluster}", {"force": "true"})
            case commands.AddSchedule():
                await self._add_schedule(call)
            case commands.ChangeSchedule(schedule, terms):
                # What a PATCH leaves out of the last two is reset.
                changes = {
                    "scheduled_days_between": terms.days,
                    "intensity": terms.intensity,
                    "repair_parallelism": terms.parallelism,
                    "segment_count_per_node": terms.segments,
                    "adaptive": terms.adaptive,
                    "percent_unrepaired_threshold": -1,
                }
                await self.request("PATCH", f"/repair_schedule/{schedule.id}", json=changes)
            case commands.DropSchedule(schedule):
                await self.perform(commands.SetState(schedule, "PAUSED"))
                path = f"/repair_schedule/{schedule.id}"
                await self.request("DELETE", path, {"owner": schedule.owner})
            case commands.StartRun(schedule):
                await self._start_run(schedule)
            case commands.SetState(work, state) if isinstance(work, Schedule):
                await self.request("PUT", f"/repair_schedule/{work.id}", {"state": state})
            case commands.SetState(work, state):
                await self.request("PUT", f"/repair_run/{work.id}/state/{state}")
            case _:
                assert_never(call)

    async def request(
        self, method: str, path: str, query: Mapping[str, Any] | None = None, json: object = None
    ) -> bytes:
        """A token lasts ten minutes, so a refused one is replaced once."""
        if self._token:
            try:
                return await self._send(method, path, params=query, json=json)
            except ReaperError as error:
                if error.status not in (401, 403):
                    raise
        self._token = None
        self._token = _field(await self._send("POST", "/login", data=self._login), "token")
        return await self._send(method, path, params=query, json=json)

    async def _add_schedule(self, call: commands.AddSchedule) -> None:
        query = {
            "clusterName": call.cluster,
            "keyspace": call.keyspace,
            "owner": call.owner,
            "scheduleDaysBetween": call.terms.days,
            "scheduleTriggerTime": f"{call.first:%Y-%m-%dT%H:%M:%SZ}",
            "intensity": call.terms.intensity,
            "repairParallelism": call.terms.parallelism,
            "segmentCountPerNode": call.terms.segments,
            "adaptive": str(call.terms.adaptive).lower(),
            "incrementalRepair": "false",
        }
        await self.request("POST", "/repair_schedule", query)

    async def _start_run(self, schedule: Schedule) -> None:
        query = {
            "clusterName": schedule.cluster_name,
            "keyspace": schedule.keyspace_name,
            "owner": schedule.owner,
            "cause": "its schedule was due",
            "intensity": schedule.intensity,
            "repairParallelism": schedule.repair_parallelism,
            "segmentCountPerNode": schedule.segment_count_per_node,
            "incrementalRepair": "false",
        }
        run = _field(await self.request("POST", "/repair_run", query), "id")
        await self.request("PUT", f"/repair_run/{run}/state/RUNNING")

    async def _send(self, method: str, path: str, **options: Any) -> bytes:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            async with self._session.request(
                method,
                self._url.with_path(path),
                headers=headers,
                allow_redirects=False,
                timeout=_TIMEOUT,
                **options,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError):
            # Unchained, because aiohttp's errors can hold the request's headers.
            raise ReaperError(f"{method} {path} got no answer") from None
        if response.status < 300:
            return body
        # A server error's text holds a new log ID each time, which would keep status changing.
        is_telling = response.status < 500 and path != "/login"
        words = " ".join(body.decode(errors="replace").split())[:_QUOTED] if is_telling else ""
        message = f"{method} {path} gave HTTP {response.status}: {words}".removesuffix(": ")
        raise ReaperError(message, response.status)


def _field(body: bytes, name: str) -> str:
    try:
        return str(orjson.loads(body)[name])
    except (ValueError, TypeError, KeyError):
        raise ReaperError(f"its answer has no {name}") from None

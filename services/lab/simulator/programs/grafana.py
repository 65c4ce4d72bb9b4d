"""Grafana: what it needs in order to start, its provisioning files, and a few routes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml
from aiohttp import BasicAuth, web

from services.lab.simulator.kubelet.box import Box, Refusal
from shared.api.objects import Obj

_PORT = 3000
_DATA_DIR = "/var/lib/grafana"
_LONGEST_UID = 40


def claims(container: Obj, pod: Obj) -> bool:
    return bool(re.search(r"(^|/)grafana[:@]", container["image"]))


async def run(box: Box) -> None:
    database = box.storage(_DATA_DIR)
    # The variables count only when the database is first made.
    login = [box.env.get(f"GF_SECURITY_ADMIN_{each}", "admin") for each in ("USER", "PASSWORD")]
    admin = database.setdefault("admin", BasicAuth(login[0], login[1]).encode())
    api = _Api(
        {
            each["uid"]: _datasource(each)
            for each in _provisioned(box, "datasources", "datasources")
        },
        {each["uid"]: {"dashboard": each, "meta": {}} for each in _dashboards(box)},
    )
    home = box.env.get("GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH")
    if home and home not in box.files:
        raise Refusal(f"Failed to load home dashboard: {home}")

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"database": "ok"})

    async def answer(request: web.Request) -> web.Response:
        if request.headers.get("Authorization") != admin:
            return web.json_response({"message": "Invalid username or password"}, status=401)
        body = await request.json() if request.method in ("POST", "PUT") else {}
        try:
            found = api.answer(request.method, request.match_info["path"].split("/"), body)
        except KeyError:
            return web.json_response({"message": "Not found"}, status=404)
        return web.json_response(found)

    app = web.Application()
    app.add_routes([web.get("/api/health", health), web.route("*", "/api/{path:.*}", answer)])
    await box.serve(app, _PORT)


@dataclass
class _Api:
    """The calls that grafana-operator makes. All is by uid, and lasts until Grafana restarts."""

    datasources: dict[str, Obj]
    dashboards: dict[str, Obj]
    folders: dict[str, Obj] = field(default_factory=dict)

    def answer(self, method: str, path: list[str], body: Obj) -> object:
        match method, *path:
            case "GET", "login", "ping":
                return {"message": "Logged in"}
            case "GET", "frontend", "settings":
                return {"buildInfo": {"version": "13.0.0"}}
            case "GET", "datasources":
                return [*self.datasources.values()]
            case ("POST", "datasources") | ("PUT", "datasources", "uid", _):
                self.datasources[body["uid"]] = body
                return {"datasource": body}
            case "GET", "folders":
                return [*self.folders.values()]
            case "POST", "folders":
                return self.folders.setdefault(body["title"], {"uid": body["title"], **body})
            case "GET", "search":
                return [
                    {"uid": uid, "title": each["dashboard"]["title"], "type": "dash-db"}
                    for uid, each in self.dashboards.items()
                ]
            case "GET", "dashboards", "uid", uid:
                return self.dashboards[uid]
            case "POST", "dashboards", "db":
                board, meta = body["dashboard"], {"folderUid": body.get("folderUid", "")}
                self.dashboards[board["uid"]] = {"dashboard": board, "meta": meta}
                return {"status": "success"}
            case "DELETE", "datasources" | "folders" | "dashboards" as kind, *_, uid:
                return getattr(self, kind).pop(uid)
        raise KeyError(path)


def _provisioned(box: Box, folder: str, key: str) -> Iterator[Any]:
    for path, content in box.files.items():
        if re.fullmatch(rf"/etc/grafana/provisioning/{folder}/[^/]+\.ya?ml", path):
            document = yaml.safe_load(content)
            if document.get("apiVersion") != 1 or key not in document:
                raise Refusal(f"Failed to provision {folder}: {path} needs apiVersion 1 and {key}")
            yield from document[key]


def _datasource(source: Obj) -> Obj:
    if source.get("access") != "proxy" or not all(map(source.get, ("name", "type", "url"))):
        raise Refusal("Datasource provisioning error: it needs a name, type, url and proxy access")
    return source


def _dashboards(box: Box) -> Iterator[Obj]:
    for provider in _provisioned(box, "dashboards", "providers"):
        for path, content in box.files.items():
            if path.startswith(f"{provider['options']['path']}/") and path.endswith(".json"):
                board = json.loads(content)
                if not board.get("title") or len(board.get("uid", "")) > _LONGEST_UID:
                    raise Refusal(f"Failed to load dashboard from {path}: no title, or a long uid")
                yield board

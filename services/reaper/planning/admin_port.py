"""Reaper's admin port: it listens on loopback, and a proxy on the pod's address passes reads on.

Dropwizard has no login for that port, and no setting that turns its tasks off.
"""

from collections.abc import Iterator

from services.reaper.facts import ADMIN_PORT
from shared.api import kinds
from shared.api.objects import Obj, name_of
from shared.api.report import Concern
from shared.workloads import kept_pods, login_proxy
from shared.workloads.build import Child
from shared.workloads.intent import same_intent
from shared.workloads.view import View

SETTING = "adminProxy"  # in the intent of pods that have it

_LOOPBACK = "127.0.0.1"
ENV = {"REAPER_SERVER_ADMIN_BIND_HOST": _LOOPBACK, "REAPER_SERVER_ADMIN_PORT": str(ADMIN_PORT)}
_OPTIONS = "-Ddw.server.admin"  # Dropwizard lets such properties override its file
_PUBLIC = ("/prometheusMetrics", "/healthcheck", "/ping")


def pod_spec(view: View, image: str) -> Obj:
    """The proxy is given no login, so it refuses all that is not public."""
    public = (f"--public={path}" for path in _PUBLIC)
    arguments = [str(ADMIN_PORT), f"http://{_LOOPBACK}:{ADMIN_PORT}", *public]
    return login_proxy.pod_spec(view, "proxy", image, arguments, ready=(ADMIN_PORT, "/ping"))


def dangers_in(variables: dict[str, str]) -> Iterator[str]:
    """Those of a user's variables that would take the port from behind the proxy."""
    why = "would take Reaper's admin port from behind its proxy; remove it"
    for name, value in variables.items():
        if value != ENV.get(name, value):
            yield f"{name} {why}"
        elif _OPTIONS in value:
            yield f"in {name}, {_OPTIONS}* {why}"


def kept_pod(view: View, without_proxy: Child) -> Obj | None:
    """The pod that runs without the proxy, while nothing else asks for its restart."""
    current = view.get(kinds.DEPLOYMENT, without_proxy.name)
    wanted = without_proxy.obj["spec"]["template"]
    is_unchanged = current and same_intent(current["spec"]["template"], wanted)
    return kept_pods.find(view) if is_unchanged else None


def waits_for_restart(view: View, kept: Obj) -> Concern:
    message = (
        f"Until Reaper restarts, anyone who reaches its port {ADMIN_PORT} can change its log level "
        "and make it collect garbage. To restart it now, keeping its schedules and runs: "
        f"kubectl -n {view.namespace} delete pod {name_of(kept)}"
    )
    return Concern(reason="ReaperAdminPortOpen", message=message)

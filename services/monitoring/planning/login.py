"""Prometheus's login: it listens on loopback, and a proxy on the pod's address asks for one.

prometheus-operator has no way to give Prometheus a login of its own, and a running Prometheus
cannot be given one. The proxy serves all three cases.
"""

from shared.api import kinds, labels, monitoring, names
from shared.api.objects import Obj, name_of
from shared.api.report import Concern
from shared.workloads import build, containers, login_proxy
from shared.workloads.build import Child
from shared.workloads.intent import intent_of
from shared.workloads.view import View

PORT = 9090
LOOPBACK = f"127.0.0.1:{PORT}"
SETTING = "login"  # in the intent of pods that have it

_USER = 65534
_LOGINS = "/etc/ringkeeper"


def secret_name(cluster: str, user: str) -> str:
    """`admin` is for people. `reader` is Grafana's and Ringkeeper's, so the other can change."""
    return names.child_name(cluster, "prometheus", user)


def secrets(view: View) -> list[Child]:
    return [
        build.secret(
            view,
            secret_name(view.cluster, user),
            {"username": user, "password": view.fresh_password(user)},
        )
        for user in ("admin", "reader")
    ]


def lacking(view: View) -> Obj | None:
    """The template, or the operator's resource, of a Prometheus that runs without a login.

    One whose intent an edit has spoiled is about to be replaced, and must not restart Grafana.
    """
    name = names.child_name(view.cluster, "prometheus")
    deployment = view.get(kinds.DEPLOYMENT, name)
    found = [*view.of(monitoring.PROMETHEUS, "prometheus")]
    found += [deployment["spec"]["template"]] if deployment else []
    readable = filter(intent_of, found)
    return next((each for each in readable if not _settings(each).get(SETTING)), None)


def was_declined(holder: Obj) -> bool:
    """Whether it lacks one by `login: false`. The intent of release 0.1.0 has no such setting."""
    return _settings(holder).get(SETTING) is False


def pod_spec(view: View, image: str, upstream: str = LOOPBACK) -> Obj:
    """What the proxy adds to a pod."""
    mounts = {f"{_LOGINS}/{user}": f"login-{user}" for user in ("admin", "reader")}
    arguments = [str(PORT), f"http://{upstream}", *mounts]
    proxy = login_proxy.pod_spec(view, "login", image, arguments, (PORT, "/-/ready"), mounts)
    volumes = [
        containers.secret_volume(volume, secret_name(view.cluster, volume.removeprefix("login-")))
        for volume in mounts.values()
    ]
    return {**proxy, "volumes": volumes}


def front(view: View, image: str) -> list[Child]:
    """The proxy by itself, for the Ingress of a Prometheus that has not restarted yet."""
    name = view.name("login")
    spec = pod_spec(view, image, f"{view.host(view.name())}:{PORT}")
    # With the component's own label, Prometheus's Service would select this pod too.
    apart = {labels.COMPONENT: "prometheus-login"}
    deployment = build.deployment(view, name, [], user=_USER, pod_spec=spec)
    body = deployment.obj["spec"]
    body["selector"]["matchLabels"] |= apart
    body["template"]["metadata"]["labels"] |= apart
    return [deployment, build.service(view, name, {"http": PORT}, apart)]


def waits_for_restart(view: View, kept: Obj) -> Concern:
    message = (
        "Inside Kubernetes, Prometheus answers anyone until it restarts. To do that now, keeping "
        f"its samples: kubectl -n {view.namespace} delete pod {name_of(kept)}"
    )
    proxy = view.get(kinds.DEPLOYMENT, view.name("login"))
    if proxy and not (proxy.get("status") or {}).get("readyReplicas"):
        message = f"The Ingress is down until Deployment {name_of(proxy)} is ready. {message}"
    return Concern(reason="PrometheusHasNoLogin", message=message)


def _settings(holder: Obj) -> Obj:
    settings: Obj = (intent_of(holder) or {}).get("settings", {})
    return settings

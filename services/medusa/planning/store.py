"""The S3 store of a cluster that names no storage: one SeaweedFS pod on one claim."""

from collections.abc import Iterator

from services.medusa.planning import store_pod
from services.medusa.planning.health import is_default_store
from services.medusa.snapshot import Snapshot
from shared.api import kinds
from shared.api.fields import Resources
from shared.api.medusa import CREDENTIALS, NETWORK_POLICY, STORE_PORT, store_name
from shared.api.merging import overlay
from shared.api.objects import annotations_of, uid_of
from shared.api.report import Concern, Report
from shared.workloads import build, containers, pods, reports
from shared.workloads.build import Child
from shared.workloads.intent import intent_of, same_intent
from shared.workloads.kept_pods import KEPT_POD
from shared.workloads.view import View

_USER = 1000


def takes_new_backups(snapshot: Snapshot) -> bool:
    return is_default_store(snapshot, snapshot.location)


def is_needed(snapshot: Snapshot) -> bool:
    """It stays for as long as a backup is in it, even once new ones go elsewhere."""
    in_use = (snapshot.location, *(each.location for _, each in snapshot.backups if each))
    return any(is_default_store(snapshot, each) for each in in_use)


def awaits_keys(snapshot: Snapshot) -> Report | None:
    name = store_name(snapshot.view.cluster)
    if is_needed(snapshot) and not snapshot.view.get(kinds.SECRET, name):
        return reports.waiting("Starting", f"Creating Secret {name}.")
    return None


def children(snapshot: Snapshot) -> list[Child]:
    view = snapshot.view
    spec, name, pinned = view.spec.medusa.store, store_name(view.cluster), view.pinned
    access_key, secret_key = view.fresh_password("access")[:20], view.fresh_password("secret")
    profile = f"[default]\naws_access_key_id = {access_key}\naws_secret_access_key = {secret_key}\n"
    # A pod of release 0.1.0 has a gRPC port beside S3, where anyone could add keys.
    only_s3 = {
        "podSelector": {"matchLabels": build.selector(view, name)},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": [{"port": STORE_PORT, "protocol": "TCP"}]}],
    }
    keys = {"accessKey": access_key, "secretKey": secret_key, CREDENTIALS: profile}
    secret, stored = build.secret(view, name, keys), view.get(kinds.SECRET, name)
    if stored is None:
        return [secret]
    return [
        secret,
        build.claim(view, name, spec.size or pinned["storeSize"], spec.storage_class_name),
        build.child(view, NETWORK_POLICY, name, {"spec": only_s3}),
        _deployment(snapshot, uid_of(stored)),
        build.service(view, name, {"s3": STORE_PORT}),
    ]


def warnings(snapshot: Snapshot) -> Iterator[Concern]:
    view, name = snapshot.view, store_name(snapshot.view.cluster)
    if is_needed(snapshot) and _kept_pod(view):
        yield Concern(
            reason="StoreNeedsRestart",
            message="The default store's pod is of an earlier release: only a NetworkPolicy closes "
            "its administration port, and a crash of its host can lose the newest backup. While no "
            f"backup runs: kubectl -n {view.namespace} rollout restart deployment/{name}",
        )


def _deployment(snapshot: Snapshot, keys_uid: str) -> Child:
    view = snapshot.view
    spec, name, pinned = view.spec.medusa.store, store_name(view.cluster), view.pinned
    requests = Resources(requests={"cpu": pinned["storeCpu"], "memory": pinned["storeMemory"]})
    server = store_pod.seaweedfs(
        spec.image or pinned["storeImage"], name, spec.resources or requests
    )

    def rendered(proxy: str | None) -> Child:
        return build.deployment(
            view,
            name,
            [server],
            user=_USER,
            # It reads its keys once, and they may be made anew.
            settings={"keys": keys_uid, "proxy": proxy},
            volumes=[containers.claim_volume("data", name), containers.scratch_volume("tmp")],
            pod_spec={"containers": [store_pod.proxy(snapshot.helper_image, name)]},
            pod_template=spec.pod_template,
        )

    # A new release of Ringkeeper restarts nothing: `proxy` follows it only with another change.
    current, proxy, kept = view.get(kinds.DEPLOYMENT, name), _proxy_image(view), _kept_pod(view)
    as_before = rendered(proxy)
    if current and same_intent(current["spec"]["template"], as_before.obj["spec"]["template"]):
        if kept:
            marks = {"metadata": {"annotations": {KEPT_POD: kept}}}
            return Child(kinds.DEPLOYMENT, overlay(as_before.obj, marks))
        failures = (pods.failure_of(pod) or "" for pod in reports.pods_of(view, name))
        if proxy and not any(each.startswith("container proxy ") for each in failures):
            return as_before
    return rendered(snapshot.helper_image)


def _proxy_image(view: View) -> str | None:
    current = view.get(kinds.DEPLOYMENT, store_name(view.cluster))
    intent = intent_of(current["spec"]["template"]) if current else None
    image: str | None = (intent or {}).get("settings", {}).get("proxy")
    return image


def _kept_pod(view: View) -> str | None:
    """The UID of the pod without a proxy, which runs on until something else ends it."""
    name = store_name(view.cluster)
    current = view.get(kinds.DEPLOYMENT, name)
    if current is None or _proxy_image(view):
        return None
    noted = annotations_of(current).get(KEPT_POD)
    uids = sorted(map(uid_of, reports.pods_of(view, name)))
    return next((uid for uid in uids if noted in (None, uid)), None)

"""The calls that the sidecar makes to its own member's management port."""

import base64
import json
import re
import urllib.request

from .common import Json, Pod, Refusal
from .tls import management_context

_SNAPSHOT_SECONDS = 1800
_LISTS_SAI_TWICE = (
    "Cassandra can take no snapshot since it built a further SAI index of a table, until it "
    "restarts. Run `ringkeeper task restart NAME --pod {}`"
)


def flush_tables(pod: Pod, keyspace: str, *tables: str, timeout: float | None) -> None:
    operation = "forceKeyspaceFlush(java.lang.String,[Ljava.lang.String;)"
    call_cassandra(pod, operation, keyspace, tables, timeout=timeout)


def take_snapshot(pod: Pod, tag: str, *tables: str) -> None:
    """Of these, each as keyspace.table, or else of all.

    Flush them first. From 4.1 on, a snapshot misses a memtable whose flush is under way.
    """
    operation = "takeSnapshot(java.lang.String,java.util.Map,[Ljava.lang.String;)"
    try:
        call_cassandra(pod, operation, tag, {}, tables, timeout=_SNAPSHOT_SECONDS)
    except Refusal as refusal:
        if re.search(r"duplicate hard link to \S+-SAI\+", str(refusal)):
            raise Refusal(_LISTS_SAI_TWICE.format(pod.name)) from None
        raise


def call_cassandra(
    pod: Pod,
    operation: str,
    *arguments: object,
    timeout: float | None,
    bean: str = "type=StorageService",
) -> None:
    call = {
        "type": "exec",
        "mbean": f"org.apache.cassandra.db:{bean}",
        "operation": operation,
        "arguments": arguments,
    }
    _ask(pod, call, operation.partition("(")[0], timeout)


def current_streams(pod: Pod) -> list[Json]:
    bean = "org.apache.cassandra.net:type=StreamManager"
    call = {"type": "read", "mbean": bean, "attribute": "CurrentStreams"}
    return list(_ask(pod, call, "to list its streams", timeout=60)["value"])


def _ask(pod: Pod, call: Json, what: str, timeout: float | None) -> Json:
    login = b":".join((pod.management / key).read_bytes() for key in ("username", "password"))
    host = f"[{pod.address}]" if ":" in pod.address else pod.address
    context = management_context(pod)
    request = urllib.request.Request(
        f"{'https' if context else 'http'}://{host}:{pod.management_port}/jolokia/",
        json.dumps(call).encode(),
        {"Authorization": f"Basic {base64.b64encode(login).decode()}"},
    )
    request.add_header("Content-Type", "application/json")
    without_proxy = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    with without_proxy.open(request, timeout=timeout) as response:
        answer: Json = json.load(response)
    if answer.get("status") != 200:  # a refusal comes inside an HTTP 200
        raise Refusal(f"Cassandra refused {what}: {answer.get('error')}")
    return answer

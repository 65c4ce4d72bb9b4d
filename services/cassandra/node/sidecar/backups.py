# mypy: disable-error-code="import-not-found"
"""Making this member's part of a backup, and erasing a whole backup."""

import hashlib
import json
import logging
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import psutil
from medusa import backup_node
from medusa.backup_manager import BackupMan
from medusa.cassandra_utils import Cassandra
from medusa.network.hostname_resolver import HostnameResolver

from . import archive, management, spool, volume, windows
from .common import Json, Pod, Refusal
from .inventory import MUTABLE
from .local_cql import local_queries
from .storage import DESCRIBED, Bucket, opened, scratch_file
from .tls import client_certificate

_IDENTITY = ("Digest.crc32", "Statistics.db")


def backup(pod: Pod, order: Json) -> Json:
    name = order["backup"]
    if name == archive.FOLDER and spool.Spool(pod).timeline:
        raise Refusal(f"Medusa keeps commit logs under the name {name}")
    with opened(pod, order) as bucket:
        notes, meta = bucket.notes(name), bucket.under(pod.name, name, "meta")
        # Every member's note counts, since this one may have no part in the earlier backup.
        is_anothers = any(bucket.read(each)["id"] != order["id"] for each in notes.values())
        if is_anothers or (meta and pod.name not in notes):
            raise Refusal(f"the storage already holds another backup named {name}")
        if "manifest.json" not in meta:
            _erase_part(bucket, pod.name, name)  # of a try that was cut short
            _upload(pod, order, bucket)
        try:
            if pod.name not in bucket.notes(name):  # nothing would lead a discard to this part
                raise Refusal(f"backup {name} was erased during the upload")
            part = bucket.verified_part(pod.name, name)
        except Refusal:
            _erase_part(bucket, pod.name, name)  # or it would pass for a finished one
            raise
        return {"size": part.size(), "files": part.num_objects()}


def delete(pod: Pod, order: Json) -> None:
    """The note goes last, so that a second try finds what the first one left."""
    with opened(pod, order) as bucket:
        notes = bucket.notes(order["backup"])
        for member, note in notes.items():
            if order.get("byName") or bucket.read(note)["id"] == order["id"]:
                _erase_part(bucket, member, order["backup"])
                _erase_unshared(bucket, member)
                bucket.erase([note])
        # Once pointInTime is off, no order to trim comes.
        if archived := [each for each in notes if bucket.under(each, archive.FOLDER, "heads")]:
            windows.trim(bucket, archived, order)


def topology(pod: Pod, order: Json) -> Json:
    """Cassandra's own tables, which also remember the peers that are down."""
    node = "SELECT host_id, data_center, rack, tokens, release_version FROM system."
    with opened(pod, order) as bucket:
        config = _with_cassandra(pod, order, bucket.config)
    with local_queries(Cassandra(config), pod.address) as rows:
        nodes = [*rows(f"{node}local"), *rows(f"{node}peers_v2")]
        keyspaces = rows("SELECT keyspace_name, replication FROM system_schema.keyspaces")
    parts = [
        {
            "name": "",
            "hostId": str(each.host_id),
            "datacenter": each.data_center or "",
            "rack": each.rack or "",
            "tokens": sorted(map(int, each.tokens)),
            "version": each.release_version or "",
        }
        for each in nodes
        if each.tokens
    ]
    replication = {each.keyspace_name: dict(each.replication) for each in keyspaces}
    return {"parts": parts, "replication": replication}


def _upload(pod: Pod, order: Json, bucket: Bucket) -> None:
    name, config = order["backup"], _with_cassandra(pod, order, bucket.config)
    # This comes first, since Medusa would retry a refused login for minutes.
    with local_queries(Cassandra(config), pod.address) as rows:
        base = spool.Spool(pod).end()
        query = "SELECT keyspace_name, durable_writes, replication FROM system_schema.keyspaces"
        keyspaces = {row[0]: row for row in rows(query)}
        query = "SELECT id FROM system_schema.views"
        views = [row[0].hex for row in rows(query)]
    note = {"id": order["id"], "hostId": order["hostId"], "members": sorted(order["members"])}
    note |= {"log": base} if base else {}
    place = bucket.path("ringkeeper", name, f"{pod.name}.json")
    bucket.driver.upload_blob_from_string(place, json.dumps(note))

    # Medusa does not notice when Cassandra refuses it a snapshot, but uses one that it finds.
    tag = f"{volume.SNAPSHOT_PREFIX}{name}"
    volume.clear_snapshots(pod)
    for keyspace in keyspaces:
        management.flush_tables(pod, keyspace, timeout=None)
    management.take_snapshot(pod, tag)
    if base:
        note["log"] = base | {
            "since": spool.now(),
            "views": views,
            "undurable": [keyspace for keyspace, row in keyspaces.items() if not row[1]],
            "replication": {keyspace: dict(row[2]) for keyspace, row in keyspaces.items()},
        }
        bucket.driver.upload_blob_from_string(place, json.dumps(note))
    _upload_schema(pod, name, config, bucket)
    shares = order["mode"] == "Differential" and _can_share_files(pod, bucket, tag)

    # Its token map must name members as their folders are named, and pods may lack reverse DNS.
    pods = {address: member for member, address in order["members"].items() if address}
    pods[pod.address] = pod.name  # the driver knows an exposed member's peers by other addresses
    HostnameResolver.resolve_fqdn = lambda _, address="": pods.get(address, address)
    BackupMan.register_backup(name, is_async=False)
    mode = "differential" if shares else "full"
    # Medusa would also take the lowest CPU priority. The container's request decides its share.
    backup_node.throttle_backup = lambda: psutil.Process().ionice(psutil.IOPRIO_CLASS_IDLE)
    backup_node.handle_backup(config, name, None, False, mode, keep_snapshot=True)


def _upload_schema(pod: Pod, name: str, config: Any, bucket: Bucket) -> None:
    """Medusa's own schema.cql lacks dropped columns, without which SSTables cannot be read."""
    with local_queries(Cassandra(config), pod.address) as rows:
        text = "\n\n".join(row.create_statement for row in rows("DESCRIBE SCHEMA WITH INTERNALS"))
    place = bucket.path(pod.name, name, "meta", DESCRIBED)
    bucket.driver.upload_blob_from_string(place, f"-- DESCRIBE SCHEMA WITH INTERNALS\n{text}\n")


def _with_cassandra(pod: Pod, order: Json, config: Any) -> Any:
    described = {
        "data_file_directories": [str(volume.Places(pod.data).live)],
        "listen_address": pod.address,
        "native_transport_port": pod.cql_port,
    }
    username, password = order.get("login") or (None, None)
    return config._replace(
        cassandra=config.cassandra._replace(
            config_file=scratch_file("cassandra.yaml", json.dumps(described)),
            cql_username=username,
            cql_password=password,
            certfile=scratch_file("ca.crt", order["ca"]) if order.get("ca") else None,
            **client_certificate(),
        )
    )


def _can_share_files(pod: Pod, bucket: Bucket, tag: str) -> bool:
    """Whether every SSTable that the storage has under the same name is the same SSTable.

    Cassandra uses numbers again after a restore, a replacement or a truncation. Medusa compares
    only sizes: it would keep the wrong file, or overwrite one that an earlier backup needs.
    """
    stored: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for path, blob in bucket.under(pod.name, "data").items():
        sstable, _, component = path.rpartition("-")
        stored[sstable][component] = blob
    live = volume.Places(pod.data).live
    for data in live.glob(f"*/*/snapshots/{tag}/**/*-Data.db"):
        keyspace, table, _, _, *rest = data.relative_to(live).parts
        held = stored.get("/".join([keyspace, table, *rest]).removesuffix("-Data.db"))
        own = {part: data.with_name(data.name.replace("Data.db", part)) for part in _IDENTITY}
        if not held:
            continue
        can_tell = all(file.exists() for file in own.values())
        if can_tell and not own.keys() <= held.keys():
            bucket.erase(list(held.values()))  # half of an upload, which no backup can use
        elif (
            not can_tell
            or _was_rewritten(data, held)
            or not all(_is_same(bucket, held[part], own[part]) for part in own)
        ):
            logging.info("%s differs from its namesake in storage; uploading all", data)
            return False
    return True


def _was_rewritten(data: Path, held: dict[str, Any]) -> bool:
    """Building or dropping an index of Cassandra 5.0 changes files of SSTables that stay."""
    files = {data.with_name(data.name.replace("Data.db", part)): held[part] for part in held}
    return any(
        file.exists() and file.stat().st_size != blob.size and not file.name.endswith(MUTABLE)
        for file, blob in files.items()
    )


def _is_same(bucket: Bucket, blob: Any, file: Path) -> bool:
    content = file.read_bytes()
    if blob.hash == hashlib.md5(content, usedforsecurity=False).hexdigest():
        return True
    stored: bytes = bucket.driver.read_blob_as_bytes(blob)
    return _header(stored) == _header(content) if file.suffix == ".db" else stored == content


def _header(statistics: bytes) -> bytes:
    """The last section, and the one that no repair rewrites. Rows' timestamps count from it."""
    sections = int.from_bytes(statistics[:4], "big")
    last_entry = 8 * sections
    return statistics[int.from_bytes(statistics[last_entry + 4 : last_entry + 8], "big") :]


def _erase_part(bucket: Bucket, member: str, name: str) -> None:
    """The manifest first, since that is what makes a part count as finished."""
    files = bucket.under(member, name)
    if manifest := files.pop("meta/manifest.json", None):
        bucket.erase([manifest])
    own = re.compile(rf"[a-z]+_{re.escape(member)}(\.json|\.cql|_\d+\.timestamp)?")
    index = bucket.under("index/backup_index", name)
    bucket.erase([blob for entry, blob in index.items() if own.fullmatch(entry)])
    bucket.erase(list(files.values()))


def _erase_unshared(bucket: Bucket, member: str) -> None:
    """The files of differential backups that none of the remaining ones needs."""
    everything = bucket.under(member)
    needed = {
        file["path"]
        for path, blob in everything.items()
        if re.fullmatch(r"[^/]+/meta/manifest\.json", path)
        for section in bucket.read(blob)
        for file in section["objects"]
    }
    shared = (blob for path, blob in everything.items() if path.startswith("data/"))
    bucket.erase([blob for blob in shared if blob.name not in needed])

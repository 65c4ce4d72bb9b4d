"""The settings that a coordinator needs to start, and to gossip with a member."""

import ipaddress
import shlex
from functools import lru_cache

import yaml
from cryptography.hazmat.primitives.serialization import pkcs12

from services.lab.simulator.kubelet.box import Box, Refusal
from services.lab.simulator.model.state import Process
from shared.api.objects import Obj
from shared.api.tls import TlsStage


def check_start(box: Box, line: str, *, is_2_0: bool) -> None:
    env = {} if box.args else box.env  # with any argument, the variables are ignored
    for name in ("CLUSTER_NAME", "SEED", "DATACENTER_NAME", "RACK_NAME"):
        if not env.get(name, "").strip():
            raise Refusal(f"{name} must be specified", 2)
    try:
        ipaddress.ip_address(env.get("LISTEN") or box.address)
    except ValueError:
        raise Refusal("--listen must be a valid IPv4 or IPv6 address", 2) from None
    module = f"persistence-cassandra-{line}"
    chosen = (
        env.get("CLUSTER_VERSION") == line
        if is_2_0
        else env.get("PERSISTENCE_MODULE", "") in module
    )
    if not chosen or (is_2_0 and line != "4.0"):
        raise Refusal("No persistence backend found for cassandra")
    cache = _properties(box).get("stargate.bundle.cache.dir", "/stargate/felix-cache")
    box.require_writable(cache, "/stargate/log")
    _encryption(box, "stargate.cql.config_path", "client_encryption_options")


def can_gossip(box: Box, peer: Process, line: str) -> bool:
    options = _encryption(box, "stargate.unsafe.cassandra_config_path", "server_encryption_options")
    calls_encrypted = options.get("internode_encryption", "none") != "none"
    stage = peer.settings.gossip_stage
    heard = stage is not (TlsStage.OFF if calls_encrypted else TlsStage.REQUIRED)
    hears = bool(options) if stage.for_clients else options.get("optional", not calls_encrypted)
    return bool(
        heard
        and hears
        and peer.settings.cluster_name == box.env["CLUSTER_NAME"]
        and box.env.get("SEED_PORT", "7000") == "7000"
        and peer.line[0] == int(line[0])
    )


def _encryption(box: Box, path_property: str, section: str) -> Obj:
    path = _properties(box).get(path_property)
    if path is None:
        return {}
    options: Obj = yaml.safe_load(_file(box, path)).get(section, {})
    for store in ("keystore", "truststore") if options else ():
        _file(box, options.get(store, f"conf/.{store}"))
    if options:
        password = str(options.get("keystore_password", "cassandra"))
        _check_keystore(_file(box, options["keystore"]), password)
    return options


@lru_cache  # opening one takes long enough to hold up every other simulated pod
def _check_keystore(keystore: bytes, password: str) -> None:
    try:
        pkcs12.load_key_and_certificates(keystore, password.encode())
    except ValueError:
        raise Refusal("java.io.IOException: keystore password was incorrect") from None


def _file(box: Box, path: str) -> bytes:
    if path not in box.files:
        raise Refusal(f"java.io.FileNotFoundException: {path}")
    return box.files[path]


def _properties(box: Box) -> dict[str, str]:
    words = (each[2:] for each in shlex.split(box.env.get("JAVA_OPTS", "")) if each[:2] == "-D")
    return {name: value for name, _, value in (each.partition("=") for each in words)}

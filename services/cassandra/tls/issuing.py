"""Reviewing a ring's TLS Secrets. New keys are random, so they are made here and not in a plan."""

import asyncio
import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from pydantic import ValidationError

from services.cassandra.model import addresses, pods
from services.cassandra.model.intent import intent_of
from services.cassandra.model.snapshot import Certificates, Issue, Snapshot
from services.cassandra.tls import certificates, renewal
from services.cassandra.tls.certificates import Identity
from services.cassandra.tls.renewal import Bundle, Needs
from shared.api import kinds, names, tls
from shared.api.objects import Key, Obj, annotations_of, key_of, version_of
from shared.api.record import RingRecord
from shared.api.secrets import UnusableSecret, has_key, read_text
from shared.api.tls import Tls, TlsStage
from shared.kube.client import Kube

# A user's CA has no label of ours, so no event tells when it changes.
_REREAD = timedelta(seconds=25)
_REVIEW = timedelta(minutes=5)  # of generated ones, for which only time passes unseen
_EXPIRY_WARNING = timedelta(days=30)


class Issuer:
    """Of one cluster. It reads and never writes."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._quiet: tuple[object, datetime, Certificates] | None = None
        self._unstored: tuple[object, datetime, Certificates] | None = None

    async def review(self, snapshot: Snapshot, record: RingRecord) -> Certificates:
        try:
            spec = Tls.model_validate(snapshot.owner["spec"]["cassandra"].get("tls", {}))
        except ValidationError:
            return Certificates()  # the planner says so
        if not (spec.enabled or spec.internode or record.internode_tls is not TlsStage.OFF):
            return Certificates()  # on the way out, clients keep the authority that they know
        namespace, cluster = key_of(snapshot.owner)
        hosts = _hosts(namespace, cluster, record, spec.cluster_domain or "cluster.local")
        hosts += addresses.for_certificate(snapshot)
        facts = (spec, hosts, {name: version_of(each) for name, each in snapshot.secrets.items()})
        if self._quiet and self._quiet[0] == facts and snapshot.now < self._quiet[1]:
            return self._quiet[2]
        given = spec.ca_secret_ref.name if spec.ca_secret_ref else None
        wanted = [given or names.ca_name(cluster), names.tls_name(cluster)]
        wanted += [names.client_ca_name(cluster)] if spec.enabled else []
        stored = {name: await self._kube.get(kinds.SECRET, Key(namespace, name)) for name in wanted}
        running = filter(None, map(intent_of, filter(pods.is_running, snapshot.pods.values())))
        created = (pod["metadata"]["creationTimestamp"] for pod in snapshot.pods.values())
        needs = Needs(
            cluster,
            hosts,
            clients=spec.enabled,
            in_use=any(each.gossip_stage is not TlsStage.OFF for each in running),
            oldest_pod=min(map(datetime.fromisoformat, created), default=None),
            has_other_sites=bool(record.site and record.foreign_members),
        )
        found = await self._review(needs, given, stored, snapshot.now)
        found = replace(found, addresses=_addresses(stored[names.tls_name(cluster)]))
        if found.issue is None and found.problem is None:
            self._quiet = facts, snapshot.now + (_REREAD if given else _REVIEW), found
        return found

    async def _review(
        self, needs: Needs, given: str | None, stored: Mapping[str, Obj | None], now: datetime
    ) -> Certificates:
        """A new ring's first passes write other things, and its CA's key is slow to make."""
        facts, kept, self._unstored = (needs, given, stored), self._unstored, None
        if kept is None or kept[0] != facts or now >= kept[1]:
            kept = facts, now + _REVIEW, await asyncio.to_thread(review, *facts, now)
        found = kept[2]
        if found.issue and found.issue.current is None and not found.issue.revision:
            self._unstored = kept
        return found


def review(
    needs: Needs, given: str | None, stored: Mapping[str, Obj | None], now: datetime
) -> Certificates:
    """`given` names the user's CA. `stored` holds the Secrets by name."""
    name, members = given or names.ca_name(needs.cluster), names.tls_name(needs.cluster)
    is_shared = needs.has_other_sites and needs.in_use
    given = name if is_shared else given  # so that a generated one is never replaced
    held = stored.get(members)
    try:
        bundle = Bundle.read(_data(held))
    except ValueError as error:
        if needs.in_use:
            return Certificates(
                problem=f"Secret {members} cannot be used ({error}), and running members could "
                "not open a new one. Restore it. If you have no copy, set stopped: true on every "
                "datacenter, and start them again once a new one is issued."
            )
        bundle = None
    try:
        authority = _authority(name, stored.get(name), needs.hosts, now)
    except UnusableSecret as error:
        if given:
            return Certificates(problem=str(error))
        if bundle and now < (due := certificates.renewal_time(bundle.member.certificate)):
            # It may yet be restored, and a new one would have to reach every client.
            lost = f"{error} Restore it, or it is replaced on {due:%F}."
            return replace(_for_clients(needs, stored, bundle, now), warning=lost)
        authority = None
    if authority is None or (not given and now >= certificates.renewal_time(authority.certificate)):
        fresh = certificates.new_authority(needs.cluster, now)
        return Certificates(Issue(name, stored.get(name), _authority_data(fresh)))
    if bundle is None or held is None:
        first = renewal.first_bundle(needs, authority, now)
        return Certificates(Issue(members, held, first.data(), _revision(now)))
    if is_shared and not bundle.is_signed_by(authority.certificate):
        return Certificates(
            problem=f"Secret {name} holds another authority than the one that signed the members' "
            "certificate, and the other sites would not trust it. Put the former one back."
        )
    warning = _warning(name, members, authority, bundle, now)
    if (revised := _revised(held)) is None:
        return Certificates(Issue(members, held, {}, _revision(now)), warning=warning)
    if step := renewal.next_renewal(needs, authority, bundle, revised=revised, now=now):
        revision = _revision(now) if step.is_revision else ""
        return Certificates(Issue(members, held, step.bundle.data(), revision), warning=warning)
    found = _for_clients(needs, stored, bundle, now)
    return replace(found, warning=warning or found.warning)


def _for_clients(
    needs: Needs, stored: Mapping[str, Obj | None], bundle: Bundle, now: datetime
) -> Certificates:
    """Made before anyone requires it, so that applications can get their certificates first."""
    if not needs.clients:
        return Certificates()
    name, members = names.client_ca_name(needs.cluster), names.tls_name(needs.cluster)
    try:
        authority = _authority(name, stored.get(name), (), now)
    except UnusableSecret as error:
        if bundle.client and now < (due := certificates.renewal_time(bundle.client.certificate)):
            return Certificates(warning=f"{error} Restore it, or it is replaced on {due:%F}.")
        authority = None
    if authority is None or now >= certificates.renewal_time(authority.certificate):
        fresh = certificates.new_authority(needs.cluster, now, "Ringkeeper client CA")
        # Applications' certificates stay good until the authority that signed them expires.
        kept = [authority.certificate, *authority.issuers] if authority else bundle.client_signers
        data = _authority_data(fresh) | ({tls.CA: certificates.pem(kept)} if kept else {})
        return Certificates(Issue(name, stored.get(name), data))
    held = stored[members]
    revised = _revised(held or {}) or now
    step = renewal.next_client_renewal(needs.cluster, authority, bundle, revised=revised, now=now)
    if step is None:
        return Certificates()
    revision = _revision(now) if step.is_revision else ""
    return Certificates(Issue(members, held, step.bundle.client_data(), revision))


def _addresses(held: Obj | None) -> frozenset[str]:
    """As the gates read them."""
    text = _data(held).get(tls.ADDRESSES, b"") if held else b""
    return frozenset(text.decode("ascii", errors="ignore").split())


def _revised(held: Obj) -> datetime | None:
    try:
        return datetime.fromisoformat(annotations_of(held).get(tls.REVISION, ""))
    except ValueError:
        return None


def _warning(
    name: str, members: str, authority: Identity, bundle: Bundle, now: datetime
) -> str | None:
    if (end := authority.certificate.not_valid_after_utc) - now < _EXPIRY_WARNING:
        return f"The CA in Secret {name} expires on {end:%F}. Put a new one in its place."
    if (end := bundle.member.certificate.not_valid_after_utc) - now < _EXPIRY_WARNING:
        return (
            f"The members' certificate expires on {end:%F}. It is not renewed while the cluster "
            "is paused or its spec is refused."
        )
    if len(bundle.trusted) > 1:
        return f"The CA is changing. Give clients the new {tls.CA} of Secret {members} now."
    return None


def _revision(now: datetime) -> str:
    return now.isoformat(timespec="seconds")


def _authority(name: str, secret: Obj | None, hosts: Sequence[str], now: datetime) -> Identity:
    if secret is None:
        keys = f"{tls.CERTIFICATE} and {tls.PRIVATE_KEY}"
        raise UnusableSecret(f"Secret {name} does not exist. Create it with the keys {keys}.")
    chain = read_text(name, secret, tls.CERTIFICATE)
    if has_key(secret, tls.CA):
        chain += read_text(name, secret, tls.CA)
    key = read_text(name, secret, tls.PRIVATE_KEY)
    try:
        authority = Identity.read(chain.encode(), key.encode())
        if problem := certificates.signing_problem(authority, hosts, now):
            raise ValueError(problem)
    except ValueError as error:
        raise UnusableSecret(f"Secret {name} cannot sign certificates: {error}.") from None
    return authority


def _authority_data(authority: Identity) -> dict[str, bytes]:
    certificate = certificates.pem([authority.certificate])
    return {tls.CERTIFICATE: certificate, tls.PRIVATE_KEY: authority.key_pem}


def _data(secret: Obj | None) -> Mapping[str, bytes]:
    if secret is None:
        raise ValueError("it does not exist")
    return {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}


def _hosts(namespace: str, cluster: str, record: RingRecord, domain: str) -> list[str]:
    gossip = names.gossip_name(cluster)
    cql = sorted(datacenter.service for datacenter in record.datacenters.values())
    services = (gossip, f"*.{gossip}", *cql, *(names.child_name(each, "stargate") for each in cql))
    endings = ("", f".{namespace}", f".{namespace}.svc", f".{namespace}.svc.{domain}")
    return [tls.ANY_MEMBER, *(service + ending for service in services for ending in endings)]

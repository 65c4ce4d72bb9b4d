"""Issuing and renewal, on a clock that the test moves."""

import base64
import itertools
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import pkcs12

from services.cassandra.tls import certificates
from services.cassandra.tls.issuing import review
from services.cassandra.tls.renewal import SETTLE, Bundle, Needs
from shared.api import tls

START = datetime(2027, 1, 1, tzinfo=UTC)


def as_secret(data):
    return {"metadata": {}, "data": {k: base64.b64encode(v).decode() for k, v in data.items()}}


def secret_of(identity):
    pem = certificates.pem([identity.certificate])
    return as_secret({tls.CERTIFICATE: pem, tls.PRIVATE_KEY: identity.key_pem})


class Secrets:
    def __init__(self, given=None, clients=True):
        self.clients, self.oldest_pod, self.has_other_sites = clients, None, False
        self.stored = {"own": given} if given else {}
        self.given, self.hosts, self.now, self.in_use = (
            "own" if given else None,
            ["a"],
            START,
            False,
        )
        self.settle()
        self.in_use = True

    def review(self):
        needs = Needs(
            "shop", self.hosts, self.clients, self.in_use, self.oldest_pod, self.has_other_sites
        )
        return review(needs, self.given, self.stored, self.now)

    def settle(self):
        while issue := self.review().issue:
            metadata = self.stored.get(issue.name, {}).get("metadata", {})
            if issue.revision:
                metadata = {"annotations": {tls.REVISION: issue.revision}}
            data = self.stored.get(issue.name, {}).get("data", {}) | as_secret(issue.data)["data"]
            self.stored[issue.name] = {"metadata": metadata, "data": data}
        return self

    def after(self, span):
        self.now += span
        return self.settle().bundle

    @property
    def data(self):
        return {k: base64.b64decode(v) for k, v in self.stored["shop-tls"]["data"].items()}

    @property
    def bundle(self):
        return Bundle.read(self.data)

    @property
    def revision(self):
        return self.stored["shop-tls"]["metadata"]["annotations"][tls.REVISION]


def can_talk(one, other):
    return any(map(one.is_signed_by, other.trusted)) and any(map(other.is_signed_by, one.trusted))


def test_the_stores_hold_what_the_pem_files_do():
    secrets = Secrets()
    bundle, data = secrets.bundle, secrets.data
    keys = pkcs12.load_pkcs12(data[tls.KEYSTORE], data[tls.STORE_PASSWORD])
    trust = pkcs12.load_pkcs12(data[tls.TRUSTSTORE], data[tls.STORE_PASSWORD])
    assert keys.cert.certificate == bundle.member.certificate
    assert tuple(each.certificate for each in trust.additional_certs) == bundle.trusted


def test_twelve_years_pass_with_no_expiry_and_no_split():
    secrets = Secrets()
    first = last = secrets.bundle
    for _ in range(12 * 12):
        current = secrets.after(timedelta(days=30))
        assert current.member.certificate.not_valid_after_utc > secrets.now + timedelta(days=60)
        assert can_talk(last, current)
        last = current
    assert last.password == first.password
    assert len(last.trusted) == 1
    assert last.trusted != first.trusted


def test_a_young_certificate_is_left_alone():
    secrets = Secrets()
    before = secrets.data
    secrets.after(timedelta(days=200))
    assert secrets.data == before


def test_a_new_authority_is_trusted_then_signs_then_stands_alone():
    secrets, own = Secrets(), certificates.new_authority("mine", START)
    old = secrets.after(timedelta(days=1))
    secrets.stored["own"], secrets.given = secret_of(own), "own"
    trusted = secrets.after(SETTLE / 10)
    assert (trusted.member.certificate, len(trusted.trusted)) == (old.member.certificate, 2)
    signed = secrets.after(SETTLE)
    assert signed.is_signed_by(own.certificate)
    assert can_talk(trusted, signed)
    assert secrets.after(SETTLE).trusted == (own.certificate,)


def test_a_site_keeps_the_authority_that_the_other_sites_trust():
    secrets = Secrets()
    first, secrets.has_other_sites = secrets.bundle, True
    assert secrets.after(certificates.AUTHORITY_LIFE * 0.9).trusted == first.trusted
    secrets.stored["own"], secrets.given = secrets.stored["shop-ca"], "own"
    assert secrets.review().problem is None
    secrets.stored["own"] = secret_of(certificates.new_authority("mine", secrets.now))
    assert secrets.after(SETTLE).trusted == first.trusted
    assert "the other sites would not trust it" in secrets.review().problem


def test_a_new_name_is_no_reason_for_components_to_restart():
    secrets = Secrets()
    revision, secrets.hosts = secrets.revision, ["a", "b"]
    assert certificates.hosts_of(secrets.after(SETTLE).member.certificate) == {"a", "b"}
    assert secrets.revision == revision


def test_a_users_authority_near_its_end_is_a_warning_and_no_churn():
    own = certificates.new_authority("mine", START - certificates.AUTHORITY_LIFE + timedelta(40))
    secrets = Secrets(secret_of(own))
    before = secrets.data
    assert secrets.review().warning is None
    secrets.after(timedelta(days=35))
    assert "expires on 2027-02-10" in secrets.review().warning
    assert secrets.data == before
    secrets.now += timedelta(days=10)
    assert "expired" in secrets.review().problem


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("absent", "does not exist. Create it with the keys tls.crt and tls.key"),
        ("garbage", "tls.crt is not a PEM"),
        ("no key", "has no key tls.key"),
        ("other key", "not the key of"),
        ("leaf", "is not a CA"),
    ],
)
def test_an_unusable_authority_is_named(fault, words):
    own = certificates.new_authority("mine", START)
    leaf = certificates.new_member("mine", ["a"], own, START)
    secret = {
        "absent": None,
        "garbage": as_secret({tls.CERTIFICATE: b"garbage", tls.PRIVATE_KEY: own.key_pem}),
        "no key": as_secret({tls.CERTIFICATE: certificates.pem([own.certificate])}),
        "other key": secret_of(certificates.Identity(own.certificate, leaf.key)),
        "leaf": secret_of(leaf),
    }[fault]
    found = review(Needs("shop", ["a"]), "own", {"own": secret}, START)
    assert found.issue is None
    assert "Secret own" in found.problem
    assert words in found.problem


def intermediate(*extensions):
    root, own = (certificates.new_authority(name, START) for name in ("root", "team"))
    subject, end = own.certificate.subject, START + timedelta(days=900)
    builder = certificates._builder(subject, own.key, START, end)
    for each in (x509.BasicConstraints(ca=True, path_length=0), *extensions):
        builder = builder.add_extension(each, critical=True)
    signed = builder.issuer_name(root.certificate.subject).sign(root.key, hashes.SHA256())
    return root.certificate, certificates.Identity(signed, own.key)


def with_root(root, own):
    secret = secret_of(own)
    secret["data"] |= as_secret({tls.CA: certificates.pem([root])})["data"]
    return secret


def test_clients_get_an_intermediates_root_and_members_do_not():
    root, own = intermediate()
    lone = review(Needs("shop", ["a"]), "own", {"own": secret_of(own)}, START)
    assert "root certificate" in lone.problem
    secrets = Secrets(with_root(root, own))
    assert x509.load_pem_x509_certificates(secrets.data[tls.CA]) == [own.certificate, root]
    assert secrets.bundle.trusted == (own.certificate,)


def test_an_authority_that_may_not_name_the_members_is_refused():
    secret = with_root(*intermediate(x509.NameConstraints([x509.DNSName("corp.example")], None)))
    found = review(Needs("shop", ["a.corp.example", "b"]), "own", {"own": secret}, START)
    assert "do not allow b" in found.problem


def test_a_lost_authority_is_waited_for_until_it_is_needed():
    secrets = Secrets()
    before = secrets.bundle.trusted
    del secrets.stored["shop-ca"]
    assert secrets.after(timedelta(days=200)).trusted == before
    assert "Restore it" in secrets.review().warning
    assert len(secrets.after(timedelta(days=50)).trusted) == 2
    assert "Give clients" in secrets.review().warning


def test_a_renewal_that_is_held_up_is_a_warning():
    secrets = Secrets()
    secrets.now += timedelta(days=340)
    assert "paused" in secrets.review().warning


def test_a_lost_secret_is_not_made_anew_under_running_members():
    secrets = Secrets()
    del secrets.stored["shop-tls"]
    found = secrets.review()
    assert found.issue is None
    assert "Secret shop-tls" in found.problem
    assert "no copy, set stopped: true" in found.problem


def test_an_authority_saved_by_a_windows_editor_is_read():
    own = certificates.new_authority("mine", START)
    files = {tls.CERTIFICATE: certificates.pem([own.certificate]), tls.PRIVATE_KEY: own.key_pem}
    saved = {key: b"\xef\xbb\xbf" + each.replace(b"\n", b"\r\n") for key, each in files.items()}
    assert Secrets(as_secret(saved)).bundle.trusted == (own.certificate,)
    saved[tls.PRIVATE_KEY] = own.key_pem.decode().encode("utf-16")
    assert "UTF-16" in review(Needs("shop", ["a"]), "own", {"own": as_secret(saved)}, START).problem


def test_gossip_alone_outlasts_years_without_renewal():
    secrets = Secrets(clients=False)
    assert secrets.bundle.member.certificate.not_valid_after_utc > START + timedelta(days=3600)
    assert secrets.stored.keys() == {"shop-ca", "shop-tls"}
    secrets.clients = True
    assert secrets.settle().bundle.member.certificate.not_valid_after_utc.year == START.year + 1


def test_a_secret_of_the_last_release_gains_the_clients_keys_and_restarts_nothing():
    secrets = Secrets()
    held = secrets.stored["shop-tls"]
    held["data"] = {key: held["data"][key] for key in tls.KEYS}
    del secrets.stored["shop-clientca"]
    before, revision = secrets.data, secrets.revision
    assert secrets.after(timedelta(days=1)).client
    assert before.items() <= secrets.data.items()
    assert secrets.revision == revision


def test_only_the_cql_port_trusts_a_clients_certificate():
    secrets = Secrets()
    data, client = secrets.data, secrets.bundle.client.certificate

    def admits(store):
        trusted = pkcs12.load_pkcs12(data[store], data[tls.STORE_PASSWORD]).additional_certs
        return any(certificates.is_signed_by(client, each.certificate) for each in trusted)

    assert admits(tls.CLIENT_TRUSTSTORE)
    assert not admits(tls.TRUSTSTORE)
    assert not admits(tls.MANAGEMENT_TRUSTSTORE)


def test_a_replaced_client_authority_goes_without_locking_ringkeeper_out():
    secrets, new = Secrets(), certificates.new_authority("new", START)
    bundles = [secrets.after(timedelta(days=1))]
    secrets.stored["shop-clientca"] = secret_of(new)
    bundles += [secrets.after(span) for span in (SETTLE / 10, SETTLE, SETTLE)]
    for member, client in itertools.pairwise(bundles):  # a member is one step behind at most
        shown = client.client.certificate
        assert any(certificates.is_signed_by(shown, each) for each in member.client_signers)
    assert bundles[-1].client_signers == (new.certificate,)


def test_applications_outlast_a_renewal_or_the_loss_of_the_client_authority():
    secrets = Secrets()
    (first,) = secrets.bundle.client_signers
    lost = secrets.stored.pop("shop-clientca")
    assert secrets.after(timedelta(days=1)).client_signers == (first,)
    assert "Restore it" in secrets.review().warning
    secrets.stored["shop-clientca"] = lost
    secrets.after(timedelta(days=7 * 365))
    for _ in range(5):
        signers = secrets.after(SETTLE).client_signers
        assert first in signers
    assert len(signers) == 2

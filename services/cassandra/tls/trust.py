"""What Ringkeeper trusts and presents on a member's ports, from the ring's TLS Secret."""

import base64
import ssl
from dataclasses import dataclass
from functools import lru_cache

from services.cassandra.clients.jolokia import TlsUnreadable
from services.cassandra.model.intent import intent_of
from shared.api import node, tls
from shared.api.objects import Obj
from shared.api.tls import TlsStage
from shared.cql.tls import ClientTls

_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which Python does not name


@dataclass(frozen=True)
class Trust:
    cql: ClientTls | None = None
    management: str = ""  # the signers, and each certificate that a pod may have started with

    @classmethod
    def read(cls, secret: Obj | None) -> "Trust | None":
        def text(key: str) -> str:
            encoded = ((secret or {}).get("data") or {}).get(key, "")
            return base64.b64decode(encoded).decode("ascii", errors="ignore")

        if not text(tls.CA):
            return None
        client = ClientTls(text(tls.CA), text(tls.CLIENT_IDENTITY))
        return cls(client, text(tls.SIGNERS) + text(tls.SERVED))

    def for_cql(self, pod: Obj) -> ClientTls | None:
        return None if _stage(pod) is TlsStage.OFF else self.cql

    def for_management(self, pod: Obj) -> ssl.SSLContext | None:
        """None for a pod that serves plain HTTP. The password never goes to an unproven port."""
        if not node.encrypts_management(pod, _stage(pod)):
            return None
        try:
            return _context(self.management)
        except (ssl.SSLError, ValueError):
            raise TlsUnreadable("the TLS Secret cannot be read") from None


def _stage(pod: Obj) -> TlsStage:
    intent = intent_of(pod)
    return intent.tls if intent else TlsStage.OFF


@lru_cache(maxsize=1024)
def _context(trusted: str) -> ssl.SSLContext:
    """The agent keeps its certificate for as long as its pod runs, which may be past its expiry."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=trusted)
    context.verify_flags = ssl.VerifyFlags(
        context.verify_flags | ssl.VERIFY_X509_PARTIAL_CHAIN | _NO_CHECK_TIME
    )
    return context

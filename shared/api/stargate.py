"""The spec of Stargate."""

from typing import Annotated

from pydantic import Field

from shared.api.component import Component
from shared.api.fields import Image, Name, Resources
from shared.api.quantity import MIB, Size, amount
from shared.api.schema import Spec, keyed_by, rule

MAX_COORDINATORS = 1000
# Holds the tokens. Left to itself, Stargate would make it with a single replica in the whole ring.
AUTH_KEYSPACE = "data_endpoint_auth"

NO_RELEASE_FOR_5 = (
    "no Stargate release supports Cassandra 5.0, as a coordinator embeds Cassandra 4.0 or 4.1 and "
    "joins the ring's gossip: disable stargate, or use version 4.0 or 4.1"
)
# A rule of the whole spec. It also keeps a running ring from being upgraded under its coordinators.
SUPPORTED = rule(
    "!self.?stargate.?enabled.orValue(false) || self.cassandra.version.startsWith('4.')",
    NO_RELEASE_FOR_5,
    ".stargate.enabled",
)


def supports(cassandra_version: str) -> bool:
    return cassandra_version.startswith("4.")


class Api(Spec):
    enabled: bool = True
    """True by default."""
    image: Image | None = None
    """Overrides the image that was pinned when Stargate was first enabled."""
    resources: Resources | None = None
    """By default it requests 100m and 768Mi, and is limited to that memory."""


class StargateDatacenter(Spec):
    name: Name
    size: Annotated[int, Field(ge=0, le=MAX_COORDINATORS)]
    """Coordinators in this datacenter."""


class Stargate(Component):
    size: Annotated[int, Field(ge=0, le=MAX_COORDINATORS)] = 1
    """Coordinators in each datacenter, spread over its racks; 1 by default."""
    datacenters: tuple[StargateDatacenter, ...] = Field((), json_schema_extra=keyed_by("name"))
    """Those that have another size."""
    heap_size: Size | None = None
    """A coordinator's JVM heap; by default half of its memory limit, or 1Gi."""
    rest: Api = Api()
    """The REST API."""
    graphql: Api = Api()
    """The GraphQL API."""
    documents: Api = Api()
    """The Document API."""
    ingress_datacenter: Name | None = None
    """Where the Ingress sends requests; by default the first datacenter with coordinators."""

    @property
    def asked_heap(self) -> str | None:
        limit = self.resources.limits.get("memory") if self.resources else None
        return self.heap_size or (f"{int(amount(limit)) // 2 // MIB}Mi" if limit else None)

    def size_in(self, datacenter: str) -> int:
        return next((each.size for each in self.datacenters if each.name == datacenter), self.size)

"""The addresses of a lab with real nodes, in each IP family. All of them are private."""

from dataclasses import dataclass
from enum import StrEnum
from ipaddress import ip_network


@dataclass(frozen=True)
class Ranges:
    """One family's share. A node's slot numbers both its address and its pods' subnet."""

    version: int
    nodes: str
    pods: str
    services: str
    everywhere: str

    @property
    def hub(self) -> str:
        return self.node(1)

    @property
    def api(self) -> str:
        """The cluster IP of the Service `kubernetes`."""
        return str(ip_network(self.services)[1])

    def node(self, slot: int) -> str:
        return str(ip_network(self.nodes)[slot])

    def interface(self, slot: int) -> str:
        return f"{self.node(slot)}/{ip_network(self.nodes).prefixlen}"

    def pod_subnet(self, slot: int) -> str:
        return str(list(ip_network(self.pods).subnets(prefixlen_diff=8))[slot])


SITES = range(1, 10)


def _ranges(version: int, site: int) -> Ranges:
    """Sites share only the range of Services, which no packet leaves a node with."""
    nodes, pods = site - 1, 77 + site
    if version == 4:
        return Ranges(4, f"10.77.{nodes}.0/24", f"10.{pods}.0.0/16", "10.96.0.0/16", "0.0.0.0/0")
    return Ranges(6, f"fd00:77:{nodes}::/64", f"fd00:{pods}::/56", "fd00:96::/112", "::/0")


class IpFamily(StrEnum):
    IPV4 = "ipv4"
    IPV6 = "ipv6"
    DUAL = "dual"
    DUAL_IPV6 = "dual-ipv6"

    @property
    def versions(self) -> tuple[int, ...]:
        """The primary family comes first, as Kubernetes wants it."""
        return {
            IpFamily.IPV4: (4,),
            IpFamily.IPV6: (6,),
            IpFamily.DUAL: (4, 6),
            IpFamily.DUAL_IPV6: (6, 4),
        }[self]


@dataclass(frozen=True)
class Addresses:
    """One lab's. Labs that are to be linked are different sites."""

    family: IpFamily
    site: int = SITES[0]

    @property
    def ranges(self) -> tuple[Ranges, ...]:
        return tuple(_ranges(version, self.site) for version in self.family.versions)

    @property
    def primary(self) -> Ranges:
        return self.ranges[0]

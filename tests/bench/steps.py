"""The time that Ringkeeper adds between one node finishing and the next step's first action.

The simulator stamps both moments with one clock. A gap also holds the API server's time and the
simulated kubelet's, so it is an upper bound on Ringkeeper's own.
"""

from itertools import pairwise
from statistics import median

from tests.bench.results import Results, Row
from tests.bench.site import new_site
from tests.support.cluster import Cluster, datacenter
from tests.support.simulator import Simulator


def gaps(entries, finishes, begins):
    """Wherever one pod's end is followed by another's beginning."""
    marks = [each for each in entries if finishes(each) or begins(each)]
    return [
        after.at - before.at
        for before, after in pairwise(marks)
        if finishes(before) and begins(after) and before.pod != after.pod
    ]


def is_a(kind, name=None):
    return lambda entry: entry.kind == kind and name in (None, entry.name)


async def measure(results: Results) -> None:
    async with new_site("Growing, rolling and shrinking a simulated ring") as site:
        await site.start()
        cluster = Cluster(site.lab.kube, site.namespace("steps"), timeout=300).create().idle()
        simulator = Simulator(site.lab.url("simulator"), cluster.namespace)

        def log_of(*datacenters, **changes):
            before = len(simulator.log())
            cluster.edit(*datacenters, **changes).idle()
            return simulator.log()[before:]

        growth = log_of(datacenter(size=12))
        roll = log_of(heapSize="2Gi")
        shrink = log_of(datacenter(size=3))
    results.raw["simulated gaps"] = measured = {
        "a join to the next permit": gaps(growth, is_a("normal"), is_a("permit")),
        "a restart to the next stop": gaps(roll, is_a("normal"), is_a("stop")),
        "a decommission to the next": gaps(
            shrink, is_a("done", "decommission"), is_a("call", "decommission")
        ),
    }
    for name, each in measured.items():
        results.add(Row(f"Simulated, {name}, median of {len(each)}", median(each), "s", limit=1))

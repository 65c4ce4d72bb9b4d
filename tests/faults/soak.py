"""Random edits and kills for half an hour. It must end converged, with nothing having grown.

A kill would hide a leak, so there are two sites: one's services are killed, and the other's are
measured. Everything else happens to both.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import structlog

from shared.api.services import SERVICES
from shared.bus.connection import Bus, BusError
from tests.faults.faults.base import wait_for
from tests.faults.mischief import Mischief
from tests.faults.site import WATCHER, Site, new_site
from tests.faults.suite import ground_in
from tests.support.labs import running_lab

PAUSE = 8  # seconds between two deeds at one site
PARTS = 6
# Tombstones are purged at each relist, which by default would come only twice in the run.
RELIST_SECONDS = 60
ENV = {"RINGKEEPER_RELIST_SECONDS": str(RELIST_SECONDS)}
# A component's first use adds about 3 % of memory once, whenever chance brings it.
# By how much the last third may exceed the middle one. The bus follows the clusters' random sizes,
# so its closer test is that it keeps nothing of a deleted cluster.
GROWTH = {"MiB": 1.05, "messages": 1.5, "KiB": 1.5}


async def _stream_state(url: str):
    """With the subjects that hold a message."""
    async with Bus(url) as bus:
        await bus.wait_connected()
        if epoch := await bus.epoch():
            with bus.jetstream() as js:
                return (await js.stream_info(epoch.stream, subjects_filter=">")).state
    return None


def _measure(site: Site, series: dict[tuple[str, str], list[float]]) -> None:
    for role, instance in site.instances.items():
        series[role, "MiB"].append(psutil.Process(instance.process.pid).memory_info().rss / 2**20)
    with suppress(BusError):
        if state := site.ground.witness.call(_stream_state(site.stack.nats_url)):
            series["bus", "messages"].append(state.messages)
            series["bus", "KiB"].append(state.bytes / 2**10)


def _parts(values: list[float], count: int) -> list[float]:
    size = len(values) / count
    return [median(values[int(i * size) : int((i + 1) * size)]) for i in range(count)]


def _leftovers(site: Site, deleted: tuple[str, ...]) -> list[str]:
    """What Kubernetes or the bus still holds of the clusters whose names begin so."""
    state = site.ground.witness.call(_stream_state(site.stack.nats_url))
    held = [(f"{kind} {name}", name) for kind, name in site.history.objects.copy()]
    held += [(each, each.rpartition(".")[2]) for each in state.subjects]
    return [what for what, name in held if f"{name.removeprefix('data-')}-".startswith(deleted)]


def _unconverged(mischief: Mischief) -> list[str]:
    site, problems = mischief.site, []
    site.revive()
    for cluster in mischief.clusters:
        try:
            cluster.idle()
        except AssertionError as error:
            problems.append(f"{cluster.name} is not ready: {getattr(error, '__notes__', error)}")
        wanted = sum(each["size"] for each in cluster.get()["spec"]["cassandra"]["datacenters"])
        up = [m.up for m in site.simulator.members() if m.pod.startswith(f"{cluster.name}-")]
        if up != [True] * wanted:
            problems.append(f"{cluster.name} should have {wanted} members up, and has {up}")
    deleted = tuple(f"{name}-" for name in mischief.deleted)
    wait_for(lambda: not _leftovers(site, deleted), 3 * RELIST_SECONDS)
    problems += [f"{each} outlived its cluster" for each in _leftovers(site, deleted)]
    problems += [
        f"{each.kind}: {each.pod}: {each.detail}"
        for each in site.simulator.violations()
        if not (each.kind == "member-volume-deleted" and each.pod.startswith(deleted))
    ]
    return problems + site.breaches + site.history.regressions + site.relay.regressions


def soak(measured: Site, killed: Site, minutes: float, seed: int) -> list[str]:
    both = [
        Mischief(site, f"{seed} {kills}", kills_services=kills)
        for site, kills in ((measured, False), (killed, True))
    ]
    series: dict[tuple[str, str], list[float]] = defaultdict(list)
    end = time.monotonic() + 60 * minutes
    while time.monotonic() < end:
        for mischief in both:
            mischief.site.revive()
            mischief.act()
            time.sleep(PAUSE / len(both))
        _measure(measured, series)
    problems = [problem for mischief in both for problem in _unconverged(mischief)]
    if not series["bus", "messages"]:
        return [*problems, "the bus could never be measured"]
    deeds = both[0].deeds + both[1].deeds
    print(f"{deeds.total()} deeds in {minutes:g} minutes: {dict(deeds.most_common())}")
    print(f"Waited {time.monotonic() - end:.0f} s more for convergence.")
    print(f"\nThe median of each of {PARTS} parts of the run:")
    for (name, unit), values in series.items():
        print(f"{name + ', ' + unit:<20}" + "".join(f"{v:>9.1f}" for v in _parts(values, PARTS)))
        _, middle, last = _parts(values, 3)
        if last > GROWTH[unit] * middle:
            problems.append(f"the {name} grew from {middle:.0f} to {last:.0f} {unit}")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.minutes < 2:
        parser.error("--minutes must be at least 2, to give each part of the run a measurement")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    controllers = [name for name in SERVICES if name != WATCHER]
    logs = Path(tempfile.mkdtemp(prefix="ringkeeper-soak-"))
    with (
        running_lab(simulate=True) as lab,
        ground_in(lab, logs) as ground,
        new_site(ground, controllers, ENV) as measured,
        new_site(ground, controllers, ENV) as killed,
    ):
        problems = soak(measured, killed, options.minutes, options.seed)
    if problems:
        print("\nFAILED", *problems, f"The logs are in {logs}", sep="\n")
        return 1
    shutil.rmtree(logs)
    print("\nConverged, with flat memory and a bounded bus.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

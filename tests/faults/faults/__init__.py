"""The faults. Each is armed for one point of one workload, strikes once, and then lifts itself."""

from tests.faults.faults import bus, calls, lab, views
from tests.faults.faults.base import END, Fault

FAULTS: dict[str, type[Fault]] = {
    each.name: each for module in (calls, views, bus, lab) for each in module.FAULTS
}

__all__ = ["END", "FAULTS", "Fault"]

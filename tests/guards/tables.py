"""Every guard, by its table and its name there."""

from tests.guards.components import COMPONENTS
from tests.guards.data import DATA
from tests.guards.machines import MACHINES
from tests.guards.medusa import MEDUSA
from tests.guards.monitoring import MONITORING
from tests.guards.replicas import REPLICAS
from tests.guards.ring import RING
from tests.guards.stale_reads import STALE_READS

_TABLES = {
    "stale reads": STALE_READS,
    "ring": RING,
    "machines": MACHINES,
    "replicas": REPLICAS,
    "monitoring": MONITORING,
    "component": COMPONENTS,
    "data": DATA,
    "medusa": MEDUSA,
}
GUARDS = {
    f"{title}: {name}": guard for title, table in _TABLES.items() for name, guard in table.items()
}

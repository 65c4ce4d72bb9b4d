"""Label and annotation keys. They are stored on users' objects, so none may be renamed."""

CLUSTER = "ringkeeper.dev/cluster"
DATACENTER = "ringkeeper.dev/datacenter"
RACK = "ringkeeper.dev/rack"
COMPONENT = "app.kubernetes.io/component"
# A label and a taint on each Node that one rack has to itself.
MACHINE_POOL = "ringkeeper.dev/machine-pool"

# The stamp: whose child this is, and the owner's generation that last changed it.
OWNER_UID = "ringkeeper.dev/owner-uid"
OWNER_GENERATION = "ringkeeper.dev/owner-generation"

# On a K8ssandra. While it is there, the garbage collector leaves the cluster's workloads alone.
RING_FINALIZER = "ringkeeper.dev/cassandra"
# On a K8ssandra, with which it travels into backups, so that a restored resource which arrives
# before its record forms no new ring. It holds the resource's name, so a copy is a new cluster.
HAS_RING = "ringkeeper.dev/has-ring"

# On a task, a backup or a restore: the ID of its entry. See shared.api.requests.
RECEIPT = "ringkeeper.dev/receipt"


def component_selector(cluster: str, component: str) -> dict[str, str]:
    return {CLUSTER: cluster, COMPONENT: component}


def component_labels(cluster: str, component: str) -> dict[str, str]:
    return {
        **component_selector(cluster, component),
        "app.kubernetes.io/name": component,
        "app.kubernetes.io/instance": cluster,
        "app.kubernetes.io/managed-by": "ringkeeper",
    }

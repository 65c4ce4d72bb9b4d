"""The Kubernetes kinds that Ringkeeper reads or writes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    namespaced: bool = True


K8SSANDRA = Kind("K8ssandra", "k8ssandra.k8ssandra.io/v1alpha1", "k8ssandras")
RING_TASK = Kind("RingTask", "ringkeeper.dev/v1alpha1", "ringtasks")
RING_BACKUP = Kind("RingBackup", "ringkeeper.dev/v1alpha1", "ringbackups")
RING_RESTORE = Kind("RingRestore", "ringkeeper.dev/v1alpha1", "ringrestores")
KEYSPACE = Kind("CassandraKeyspace", "ringkeeper.dev/v1alpha1", "cassandrakeyspaces")
ROLE = Kind("CassandraRole", "ringkeeper.dev/v1alpha1", "cassandraroles")
MACHINE_CLASS = Kind("MachineClass", "ringkeeper.dev/v1alpha1", "machineclasses")
MACHINE_DEPLOYMENT = Kind("MachineDeployment", "ringkeeper.dev/v1alpha1", "machinedeployments")
MACHINE_SET = Kind("MachineSet", "ringkeeper.dev/v1alpha1", "machinesets")
MACHINE = Kind("Machine", "ringkeeper.dev/v1alpha1", "machines")

CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps")
EVENT = Kind("Event", "v1", "events")
NODE = Kind("Node", "v1", "nodes", namespaced=False)
POD = Kind("Pod", "v1", "pods")
SECRET = Kind("Secret", "v1", "secrets")
SERVICE = Kind("Service", "v1", "services")
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes", namespaced=False)
STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets")
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")
INGRESS = Kind("Ingress", "networking.k8s.io/v1", "ingresses")
BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases")
ATTACHMENT = Kind("VolumeAttachment", "storage.k8s.io/v1", "volumeattachments", namespaced=False)
CRD = Kind(
    "CustomResourceDefinition",
    "apiextensions.k8s.io/v1",
    "customresourcedefinitions",
    namespaced=False,
)

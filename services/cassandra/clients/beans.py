"""All that Ringkeeper may read or call on a management port.

The client and the agent's allow-list both come from here. Running pods keep the list that they
started with, so a new entry reaches a pod only at its next restart.
"""

from enum import Enum

from services.cassandra.config.live_settings import FAILURE_DETECTOR, STORAGE

GOSSIPER = "org.apache.cassandra.net:type=Gossiper"
COMPACTIONS = "org.apache.cassandra.db:type=CompactionManager"
LOAD_METRIC = "org.apache.cassandra.metrics:name=Load,type=Storage"

_TEXT = "java.lang.String"
_TEXTS = "[Ljava.lang.String;"
_MAP = "java.util.Map"


class Attribute(Enum):
    MODE = STORAGE, "OperationMode"
    HOST_ID = STORAGE, "LocalHostId"
    RELEASE = STORAGE, "ReleaseVersion"
    SERVING_CQL = STORAGE, "NativeTransportRunning"
    SETUP_COMPLETED = STORAGE, "Initialized"  # set when the attempt to join has ended, either way
    HOST_IDS = STORAGE, "EndpointToHostId"
    LIVE = STORAGE, "LiveNodes"
    JOINING = STORAGE, "JoiningNodes"
    LEAVING = STORAGE, "LeavingNodes"
    SCHEMA = STORAGE, "SchemaVersion"
    KEYSPACES = STORAGE, "Keyspaces"
    REPLICATED_KEYSPACES = STORAGE, "NonLocalStrategyKeyspaces"
    LOAD = LOAD_METRIC, "Count"
    # These are allowed from pod format 2.
    RUNNING_COMPACTIONS = COMPACTIONS, "Compactions"
    GOSSIPING = STORAGE, "GossipRunning"
    UNREACHABLE = STORAGE, "UnreachableNodes"
    LIVE_COUNT = FAILURE_DETECTOR, "UpEndpointCount"
    LOG_LEVELS = STORAGE, "LoggingLevels"

    def __init__(self, bean: str, attribute: str) -> None:
        self.bean = bean
        self.attribute = attribute

    def request(self) -> dict[str, object]:
        return {"type": "read", "mbean": self.bean, "attribute": self.attribute}


class Operation(Enum):
    """By full signature, since most are overloaded. Each exists in 4.0, 4.1 and 5.0."""

    CLEANUP = STORAGE, f"forceKeyspaceCleanup(int,{_TEXT},{_TEXTS})"
    COMPACT = STORAGE, f"forceKeyspaceCompaction(boolean,{_TEXT},{_TEXTS})"
    DECOMMISSION = STORAGE, "decommission(boolean)"
    FLUSH = STORAGE, f"forceKeyspaceFlush({_TEXT},{_TEXTS})"
    GARBAGE_COLLECT = STORAGE, f"garbageCollect({_TEXT},int,{_TEXT},{_TEXTS})"
    REBUILD = STORAGE, f"rebuild({_TEXT},{_TEXT},{_TEXT},{_TEXT})"
    REPAIR = STORAGE, f"repairAsync({_TEXT},{_MAP})"
    REPAIR_STATUS = STORAGE, "getParentRepairStatus(int)"
    SCRUB = STORAGE, f"scrub(boolean,boolean,boolean,boolean,int,{_TEXT},{_TEXTS})"
    SNAPSHOT = STORAGE, f"takeSnapshot({_TEXT},{_MAP},{_TEXTS})"
    START_CQL = STORAGE, "startNativeTransport()"  # not in pods of format 1
    UPGRADE_SSTABLES = STORAGE, f"upgradeSSTables({_TEXT},boolean,int,{_TEXTS})"
    RELOAD_SEEDS = GOSSIPER, "reloadSeeds()"
    # These are allowed from pod format 2.
    STOP_REPAIRS = STORAGE, "forceTerminateAllRepairSessions()"
    STOP_COMPACTIONS = COMPACTIONS, f"stopCompaction({_TEXT})"
    SET_LOG_LEVEL = STORAGE, f"setLoggingLevel({_TEXT},{_TEXT})"
    REMOVE_NODE = STORAGE, f"removeNode({_TEXT})"
    FORCE_REMOVAL = STORAGE, "forceRemoveCompletion()"
    CLEAR_SNAPSHOT = STORAGE, f"clearSnapshot({_TEXT},{_TEXTS})"

    def __init__(self, bean: str, signature: str) -> None:
        self.bean = bean
        self.signature = signature

    def request(self, *arguments: object) -> dict[str, object]:
        return {
            "type": "exec",
            "mbean": self.bean,
            "operation": self.signature,
            "arguments": arguments,
        }


# Only the Medusa sidecar calls these. bulkLoadAsync would never tell whether its streams succeeded.
SIDECAR_OPERATIONS = (
    (STORAGE, f"bulkLoad({_TEXT})"),
    (STORAGE, f"loadNewSSTables({_TEXT},{_TEXT})"),
    ("org.apache.cassandra.db:type=Caches", "invalidateRowCache()"),
)
SIDECAR_ATTRIBUTES = (("org.apache.cassandra.net:type=StreamManager", "CurrentStreams"),)

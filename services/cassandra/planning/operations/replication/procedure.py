"""Everything that changes replication. Each ends in the same operation, an ALTER KEYSPACE."""

from services.cassandra.planning.operations.replication import (
    alter,
    datacenters,
    keyspace_changes,
    system_keyspaces,
)
from services.cassandra.planning.procedure import Procedure, Proposer, Purpose

PROCEDURE = Procedure(
    proposers=(
        Proposer(Purpose.CHANGE_SYSTEM_KEYSPACES, system_keyspaces.adjust_system_replication),
        Proposer(Purpose.ADD_DATACENTER, datacenters.open_datacenter, datacenters.describe),
        Proposer(Purpose.CHANGE_KEYSPACES, keyspace_changes.adjust),
    ),
    step=alter.step,
    make_way=alter.make_way,
)

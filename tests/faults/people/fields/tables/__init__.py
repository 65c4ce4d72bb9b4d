"""An entry for each field. tests/unit/test_field_tables.py fails for one that has none."""

from tests.faults.people.fields.tables import cassandra, components, machines, requests

ENTRIES = {
    f"{kind}.{path}": entry
    for kind, table in {
        "K8ssandra": cassandra.TABLE | components.TABLE,
        **requests.TABLES,
        **machines.TABLES,
    }.items()
    for path, entry in table.items()
}

"""The fault harness. docs/reliability.md says what it does; `python -m tests.faults -h`, how."""

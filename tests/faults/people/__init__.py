"""Faults that people and platforms cause: deleted and edited objects, admission, lost members."""

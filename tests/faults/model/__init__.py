"""What people and platforms can do to a ring, at each step of each operation, all in memory."""

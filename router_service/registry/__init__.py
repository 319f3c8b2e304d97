"""Which experts exist: cards, leases, and the snapshot that requests read."""

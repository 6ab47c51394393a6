"""A kernspec worker. `docs/workers.md` has the protocol."""

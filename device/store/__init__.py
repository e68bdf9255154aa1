"""The device's one SQLite database: incidents, settings and the outbox. See `docs/state.md`."""

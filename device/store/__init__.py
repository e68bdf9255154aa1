"""The device's one SQLite database: incidents, verdicts, settings and the outbox. See `docs/state.md`."""

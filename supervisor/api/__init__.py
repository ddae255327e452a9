"""All that `tui` may use. It is split by topic, so that a command loads only what it needs."""

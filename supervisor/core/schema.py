"""The spend tables of the store.

`usage` has a row for each model response. Triggers keep its sums in `usage_sums`, so that a total costs the same
after a million responses as after one. Money is in billionths of a dollar: whole numbers add up without drift.
"""

NANO = 1_000_000_000

KINDS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
AMOUNTS = (*KINDS, *(f"{kind}_cost" for kind in KINDS), "reported_cost", "turns", "unpriced")
"""The columns that add up. `reported_cost` is what a CLI reported without tokens. `unpriced` is 0 or 1 in `usage`."""

_PAYER = ("serial", "sprint", "task", "role", "agent", "attempt", "model")
# Planner runs and jobs belong to no stored task, and have the serial 0.
_COLUMNS = f"""serial INTEGER NOT NULL, sprint TEXT NOT NULL, task TEXT NOT NULL, role TEXT NOT NULL,
    agent TEXT NOT NULL, attempt INTEGER NOT NULL, model TEXT NOT NULL,
    {", ".join(f"{name} INTEGER NOT NULL" for name in AMOUNTS)}"""

SPEND_TABLES = f"""
CREATE TABLE IF NOT EXISTS usage (id TEXT PRIMARY KEY, time REAL NOT NULL, {_COLUMNS});
CREATE INDEX IF NOT EXISTS usage_by_time ON usage (time);
CREATE INDEX IF NOT EXISTS usage_by_task ON usage (serial, time);
CREATE INDEX IF NOT EXISTS usage_unpriced ON usage (model) WHERE unpriced;
CREATE TABLE IF NOT EXISTS usage_sums ({_COLUMNS}, PRIMARY KEY ({", ".join(_PAYER)}));
CREATE INDEX IF NOT EXISTS usage_sums_by_sprint ON usage_sums (sprint);
CREATE TRIGGER IF NOT EXISTS usage_added AFTER INSERT ON usage BEGIN
    INSERT INTO usage_sums VALUES ({", ".join(f"new.{name}" for name in (*_PAYER, *AMOUNTS))})
    ON CONFLICT ({", ".join(_PAYER)})
    DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in AMOUNTS)};
END;
CREATE TRIGGER IF NOT EXISTS usage_changed AFTER UPDATE ON usage BEGIN
    UPDATE usage_sums SET {", ".join(f"{name} = {name} + new.{name} - old.{name}" for name in AMOUNTS)}
    WHERE {" AND ".join(f"{name} = old.{name}" for name in _PAYER)};
END;
"""

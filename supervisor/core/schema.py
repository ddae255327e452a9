"""The store's tables.

`usage` has a row for each model response. Triggers keep its sums in `usage_sums`, so that a total costs the same
after a million responses as after one. Money is in billionths of a dollar: whole numbers add up without drift.
"""

# Records are JSON, so a new field with a default needs no migration. The other columns of sprints and tasks follow
# from the record, and answer questions about finished ones without reading them.
_RECORDS = """
CREATE TABLE IF NOT EXISTS sprints (name TEXT PRIMARY KEY, record TEXT NOT NULL, finished INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS sprints_unfinished ON sprints (finished) WHERE NOT finished;
CREATE TABLE IF NOT EXISTS tasks (
    serial INTEGER PRIMARY KEY, sprint TEXT NOT NULL, id TEXT NOT NULL, state TEXT NOT NULL, dropped INTEGER NOT NULL,
    finished INTEGER NOT NULL, has_landing INTEGER NOT NULL, wrongly_ticked INTEGER NOT NULL,
    from_github INTEGER NOT NULL, agent TEXT, run_by TEXT, record TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS tasks_by_sprint ON tasks (sprint, state, dropped, has_landing, agent, run_by);
CREATE INDEX IF NOT EXISTS tasks_by_id ON tasks (id, sprint, state, dropped);
CREATE INDEX IF NOT EXISTS tasks_unfinished ON tasks (serial) WHERE NOT finished;
CREATE INDEX IF NOT EXISTS tasks_to_tick ON tasks (sprint, id) WHERE wrongly_ticked;
CREATE INDEX IF NOT EXISTS tasks_from_github ON tasks (sprint, dropped) WHERE from_github;
CREATE TABLE IF NOT EXISTS jobs (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS events (
    number INTEGER PRIMARY KEY, time REAL NOT NULL, sprint TEXT NOT NULL, task TEXT NOT NULL,
    kind TEXT NOT NULL, text TEXT NOT NULL, alert INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_task ON events (sprint, task);
CREATE TABLE IF NOT EXISTS messages (
    number INTEGER PRIMARY KEY, serial INTEGER NOT NULL, text TEXT NOT NULL, wakes INTEGER NOT NULL,
    carrier TEXT NOT NULL DEFAULT '', delivered INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS messages_by_task ON messages (serial, delivered);
"""

NANO = 1_000_000_000

KINDS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
AMOUNTS = (*KINDS, *(f"{kind}_cost" for kind in KINDS), "reported_cost", "turns", "unpriced")
"""The columns that add up. `reported_cost` is what a CLI reported without tokens. `unpriced` is 0 or 1 in `usage`."""

PAYER = ("serial", "sprint", "task", "role", "agent", "attempt", "model")
# Planner runs and jobs belong to no stored task, and have the serial 0.
_COLUMNS = f"""serial INTEGER NOT NULL, sprint TEXT NOT NULL, task TEXT NOT NULL, role TEXT NOT NULL,
    agent TEXT NOT NULL, attempt INTEGER NOT NULL, model TEXT NOT NULL,
    {", ".join(f"{name} INTEGER NOT NULL" for name in AMOUNTS)}"""

TABLES = f"""{_RECORDS}
CREATE TABLE IF NOT EXISTS usage (id TEXT PRIMARY KEY, time REAL NOT NULL, {_COLUMNS});
CREATE INDEX IF NOT EXISTS usage_by_time ON usage (time);
CREATE INDEX IF NOT EXISTS usage_by_task ON usage (serial, time);
CREATE INDEX IF NOT EXISTS usage_unpriced ON usage (model) WHERE unpriced;
CREATE TABLE IF NOT EXISTS usage_sums ({_COLUMNS}, PRIMARY KEY ({", ".join(PAYER)}));
CREATE INDEX IF NOT EXISTS usage_sums_by_sprint ON usage_sums (sprint);
CREATE TRIGGER IF NOT EXISTS usage_added AFTER INSERT ON usage BEGIN
    INSERT INTO usage_sums VALUES ({", ".join(f"new.{name}" for name in (*PAYER, *AMOUNTS))})
    ON CONFLICT ({", ".join(PAYER)})
    DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in AMOUNTS)};
END;
CREATE TRIGGER IF NOT EXISTS usage_changed AFTER UPDATE ON usage BEGIN
    UPDATE usage_sums SET {", ".join(f"{name} = {name} + new.{name} - old.{name}" for name in AMOUNTS)}
    WHERE {" AND ".join(f"{name} = old.{name}" for name in PAYER)};
END;
"""

"""Messages to a worker, each delivered exactly once: by a hook in mid-turn, or as the prompt of the next launch."""

from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Task
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import printable


def by_launch(run: int) -> str:
    """The carrier of the messages in a run's first prompt."""
    return f"run {run}"


def tell(store: Store, task: Task, text: str, wakes: bool = True, verbatim: bool = False) -> None:
    """Queue a message. One that `wakes` starts a turn if the agent is idle; others wait for its next turn.

    A person's words go `verbatim`, since they may mean to hand over a secret. It is masked once it has arrived.
    """
    text = printable(text)
    row = (task.serial, text if verbatim else mask(text), wakes)
    store.db.execute("INSERT INTO messages (serial, text, wakes) VALUES (?, ?, ?)", row)


def has_waking(store: Store, task: Task) -> bool:
    query = "SELECT 1 FROM messages WHERE serial = ? AND NOT delivered AND wakes AND carrier = ''"
    return store.db.execute(query, (task.serial,)).fetchone() is not None


def has_queued(store: Store, task: Task) -> bool:
    query = "SELECT 1 FROM messages WHERE serial = ? AND NOT delivered AND carrier = ''"
    return store.db.execute(query, (task.serial,)).fetchone() is not None


def take(store: Store, task: Task, carrier: str) -> str:
    """Give the queued messages to one hook call or launch."""
    store.db.execute(
        "UPDATE messages SET carrier = ? WHERE serial = ? AND NOT delivered AND carrier = ''", (carrier, task.serial)
    )
    return carried(store, task, carrier)


def carried(store: Store, task: Task, carrier: str) -> str:
    query = "SELECT text FROM messages WHERE serial = ? AND carrier = ? ORDER BY number"
    return "\n\n".join(text for (text,) in store.db.execute(query, (task.serial, carrier)))


def delivered(store: Store, task: Task) -> list[str]:
    query = "SELECT text FROM messages WHERE serial = ? AND delivered ORDER BY number"
    return [text for (text,) in store.db.execute(query, (task.serial,))]


def confirm(store: Store, task: Task, carrier: str) -> None:
    query = "UPDATE messages SET delivered = 1 WHERE serial = ? AND NOT delivered AND carrier = ?"
    store.db.execute(query, (task.serial, carrier))


def release(store: Store, task: Task, carrier: str) -> None:
    """Take back what a hook call did not stay to receive."""
    query = "UPDATE messages SET delivered = 0, carrier = '' WHERE serial = ? AND carrier = ?"
    store.db.execute(query, (task.serial, carrier))


def requeue(store: Store, task: Task) -> None:
    """Take back what was given to a launch that never got as far as its prompt."""
    store.db.execute("UPDATE messages SET carrier = '' WHERE serial = ? AND NOT delivered", (task.serial,))


def mask_delivered(store: Store, task: Task) -> None:
    """For when its run is over: until then, a hook may ask for the same message again."""
    rows = store.db.execute("SELECT number, text FROM messages WHERE serial = ? AND delivered", (task.serial,))
    changed = [(masked, number) for number, text in rows.fetchall() if (masked := mask(text)) != text]
    store.db.executemany("UPDATE messages SET text = ? WHERE number = ?", changed)


def discard(store: Store, task: Task) -> None:
    store.db.execute("DELETE FROM messages WHERE serial = ?", (task.serial,))

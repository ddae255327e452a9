"""The step that brings the next round forward when a ledger or the configuration is saved."""

import contextlib
import threading
from pathlib import Path

from devspace.supervisor.config.loading import config_files
from devspace.supervisor.workers.context import Context


class Watcher:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.files: set[Path] = set()
        self.stop = threading.Event()

    def reconcile(self) -> None:
        sprints = [sprint for sprint in self.ctx.store.open_sprints() if not sprint.is_history]
        files = {Path(sprint.ledger) for sprint in sprints if sprint.ledger}
        files.update(path for sprint in sprints for path in config_files(sprint.project))
        if files != self.files:
            self.stop.set()
            self.files, self.stop = files, threading.Event()
            threading.Thread(target=self._watch, args=(files, self.stop), name="watcher", daemon=True).start()

    def _watch(self, files: set[Path], stop: threading.Event) -> None:
        import watchfiles  # Here, it does not hold up the supervisor's start.

        # Folders, since editors save by renaming. Without a watch, the regular rounds still see every change.
        folders = {path.parent for path in files if path.parent.is_dir()} | set(filter(Path.is_dir, files))
        names = {path.name for path in files}
        with contextlib.suppress(OSError, RuntimeError):
            for _ in watchfiles.watch(
                *folders,
                watch_filter=lambda _, path: Path(path).name in names or Path(path).parent in files,
                recursive=False,
                debounce=200,
                step=200,
                stop_event=stop,
            ):
                self.ctx.post()

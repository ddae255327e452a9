"""Keeps 32 processes taking turns while it kills and freezes them and deletes their lock folder.

Run as `python -m tests.supervisor.queue.chaos SEED TURNS FROZEN_AFTER LOCK` in a scratch folder. Each process is a fork
that calls the real command line, so that no time goes on imports and the blows also land in the middle of joining. The
evidence is in the file `events`, and does not come from the queue's own log or ticket numbers.
"""

import contextlib
import importlib
import json
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

PROCESSES = 32
# The witness is a kernel lock of its own, which tells of an overlap even if a command is killed halfway.
TURN = "exec 9> witness; flock -n 9 || echo overlap $0 >> events; echo start $0 >> events; exec sleep 0.02"


def note(*words):
    with Path("events").open("a") as events:
        events.write(f"{' '.join(map(str, words))}\n")


def be_turn(number, lock):
    from devspace.supervisor.queue.lock_queue import LockQueue
    from devspace.supervisor.queue.member import Member
    from devspace.tui.cli.main import main

    join, flag = Member.join, LockQueue.flag

    def timed_join(self):
        before = time.monotonic_ns()
        logged = join(self)
        note("join", number, self.ticket.id, before, time.monotonic_ns())
        return logged

    def noted_flag(self, ticket, kind):
        if kind == "dropped":
            note("drop", ticket)
        return flag(self, ticket, kind)

    Member.join, LockQueue.flag = timed_join, noted_flag
    os.dup2(os.open("said", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    sys.argv = ["devspace", "lock", lock, "--", "sh", "-c", TURN, str(number)]
    return main()


def run(seed, turns, frozen_after, lock):
    from devspace.supervisor.queue import lock_queue

    lock_queue.FROZEN_AFTER = frozen_after
    importlib.import_module("devspace.supervisor.queue.member").HEARTBEAT = min(1, frozen_after / 4)
    importlib.import_module("devspace.tui.cli.lock")
    from devspace.supervisor.queue.folder import lock_dir
    from devspace.supervisor.queue.view import read_queues

    chance, counts = random.Random(seed), Counter()
    living, thaw_at, harmed, number = {}, {}, set(), 0
    long_freezes = [turns * part // 8 for part in ((1, 3, 5, 7) if turns > 500 else (1,))]

    def strike(pid, blow):
        if pid not in living or pid in thaw_at:
            return
        counts[blow] += 1
        send = os.killpg if "group" in blow else os.kill
        if "kill" in blow:
            harmed.add(pid)
        else:
            thaw_at[pid] = time.monotonic() + (frozen_after * 2 if "long" in blow else chance.uniform(0, 0.2))
        with contextlib.suppress(ProcessLookupError):
            send(pid, signal.SIGKILL if "kill" in blow else signal.SIGSTOP)

    while living or counts["turns"] < turns:
        if len(living) < PROCESSES and counts["turns"] + len(living) < turns:
            number += 1
            if not (pid := os.fork()):
                try:
                    os.setpgid(0, 0)
                    os._exit(be_turn(number, lock))
                finally:
                    sys.excepthook(*sys.exc_info())
                    os._exit(99)
            os.setpgid(pid, pid)
            living[pid] = number
            time.sleep(chance.uniform(0, 0.02))
            queue = next((view for view in read_queues() if view.name == lock), None)
            holders = [holder.pid for holder in queue.holders] if queue else []
            if long_freezes and counts["turns"] >= long_freezes[0] and queue and len(queue.waiting) > 8:
                long_freezes.pop(0)
                strike(queue.waiting[-1].pid, "long freeze")
            elif chance.random() < 0.4:
                victim = chance.choice([pid, chance.choice(list(living)), *holders])
                strike(victim, chance.choice(["kill", "kill group", "freeze", "freeze group"]))
            elif chance.random() < 0.04:
                counts["delete"] += 1
                shutil.rmtree(lock_dir(), ignore_errors=True)
        else:
            time.sleep(0.005)
        for pid in [pid for pid, due in thaw_at.items() if due < time.monotonic()]:
            del thaw_at[pid]
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGCONT)
        while living and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = ended
            del living[pid]
            counts["turns" if status == 0 else "killed" if pid in harmed else "failed"] += 1
    return counts


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4])))

import itertools
import random

import pytest

from devspace.supervisor.core.status import State
from devspace.supervisor.core.task import Spec, Task
from devspace.supervisor.ledger.graph import chain_lengths, critical_path, levels
from devspace.supervisor.ledger.scopes import covers, overlap
from devspace.supervisor.sprints.scheduler import Room, choose
from tests.support.tasks import status_of, worker_at

SCOPES = ["src/**", "src/a", "src/a/*.py", "src/b.py", "**/*.md", "docs/", "*.md", "{src,lib}/?.py", "*/a/x*"]
PATHS = ["src/a/x.py", "src/a/x.md", "src/b.py", "docs/a/x.txt", "docs/y.md", "z.md", "lib/c.py", "lib/a/xy"]


def task(number, sprint="s", state=State.READY, begun=False, wanted=False, **fields):
    worker = worker_at("", "", "abc") if begun else None
    return Task(
        number, sprint, Spec(f"T-{number}", "A", **fields), number, status_of(state), worker=worker, wanted=wanted
    )


def started(ready, under_way=(), chains=None, slots=9, **room):
    return [task.serial for task in choose(ready, under_way, chains or {}, Room({"s": slots}, **room)).start]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/**", "src/cart/api.py", True),
        ("src/cart", "src/cart/api.py", True),
        ("src/cart", "src/cartography/**", False),
        ("src/a*.py", "src/*b.py", True),
        ("src/*.py", "src/*.md", False),
        ("src/*.py", "src/cart/**", False),
        ("**/*.py", "README.md", False),
        ("**/*.py", "src/cart/**", True),
        ("src/**.py", "src/a/b.py", True),
        ("conf.d", "conf.d/*.conf", True),
        ("src/{a,b}.py", "src/b.py", True),
        ("app/[id]/x", "app/i/x", False),
        (".", "anything.txt", True),
    ],
)
def test_overlap(one, other, expected):
    assert overlap([one], [other]) is overlap([other], [one]) is expected


def test_covers():
    assert covers([], "any/file")
    assert not overlap([], ["**"])
    assert covers(["app/[id]"], "app/[id]/page.tsx")
    assert [path for path in PATHS if covers(["*.md", "src/**/x.*"], path)] == ["src/a/x.py", "src/a/x.md", "z.md"]


def test_scopes_that_cover_one_file_overlap():
    for one, other, path in itertools.product(SCOPES, SCOPES, PATHS):
        if covers([one], path) and covers([other], path):
            assert overlap([one], [other]), (one, other, path)


def test_priority_then_light_before_heavy_then_chain_then_ledger_order():
    ready = [task(1, priority=-1), task(2, heavy=True), task(3), task(4), task(5), task(6, priority=1)]
    assert started(ready, chains={1: 9, 2: 8, 5: 3}) == [6, 5, 3, 4, 2, 1]


def test_one_heavy_task_at_a_time():
    ready = [task(1, heavy=True), task(2, heavy=True), task(3)]
    assert started(ready) == [3, 1]
    assert started(ready, heavy=False) == [3]


def test_a_task_that_shares_files_is_passed_over_and_told_why():
    ready = [task(1, files=("src/a.py",)), task(2, files=("docs",)), task(3, files=("docs/x.md",)), task(4)]
    choice = choose(ready, [task(9, state=State.LANDING, files=("src",))], {}, Room({"s": 2}))
    assert [task.serial for task in choice.start] == [2, 4]
    assert choice.why_not == {1: "shares files with T-9", 3: "shares files with T-2"}


def test_a_hand_back_goes_first_and_keeps_its_files_while_it_waits():
    assert started([task(1, priority=1), task(2, begun=True)], slots=1) == [2]
    assert started([task(1, files=("a",)), task(2, begun=True, heavy=True, files=("a",))], heavy=False) == []


def test_two_begun_tasks_that_share_files_take_turns():
    assert started([task(1, begun=True, files=("a",)), task(2, begun=True, files=("a",))]) == [1]


def test_another_sprint_holds_files_only_while_it_runs():
    assert started([task(1, files=("a",))], [task(2, "other", State.RUNNING, files=("a",))]) == []
    assert started([task(1, files=("a",))], [task(2, "other", State.PAUSED, files=("a",))]) == [1]


def test_a_wanted_task_ignores_its_sprint_but_not_the_total():
    ready = [task(1), task(2, wanted=True), task(3, "paused", wanted=True), task(4, "paused")]
    assert started(ready, slots=0) == [2, 3]
    assert started(ready, slots=0, total=0) == []


def random_tasks(chance):
    tasks = []
    for number in range(1, chance.randint(2, 30)):
        sprint = chance.choice("st")
        depends = tuple(other.id for other in tasks if other.sprint == sprint and chance.random() < 0.2)
        files = tuple(chance.sample(SCOPES, chance.choice([0, 0, 1, 2])))
        fields = {"priority": chance.randint(-1, 1), "heavy": chance.random() < 0.2}
        tasks.append(task(number, sprint, depends=depends, files=files, **fields))
    return tasks


def test_the_graph_agrees_with_its_definitions():
    for seed in range(100):
        specs = [task.spec for task in random_tasks(random.Random(seed))][1:] or [Spec("T-1", "A")]
        chains, path = chain_lengths(specs), critical_path(specs)
        wave = {name: number for number, names in enumerate(levels(specs)) for name in names}
        for spec in specs:
            assert chains[spec.id] == 1 + max((chains[s.id] for s in specs if spec.id in s.depends), default=0)
            assert wave[spec.id] == 1 + max((wave[name] for name in spec.depends if name in wave), default=-1)
        depends = {spec.id: spec.depends for spec in specs}
        assert len(path) == max(chains.values())
        assert all(earlier in depends[later] for earlier, later in itertools.pairwise(path))


@pytest.mark.parametrize("seed", range(0, 200, 50))
def test_random_sprints_finish_within_every_limit_and_never_idle(seed):
    for chance in map(random.Random, range(seed, seed + 50)):
        tasks = random_tasks(chance)
        lengths = chain_lengths(task.spec for task in tasks)
        chains = {task.serial: lengths[task.id] for task in tasks}
        limits, total = {name: chance.randint(1, 4) for name in "st"}, chance.randint(1, 6)

        def allowed(running, limits=limits, total=total):
            return (
                len(running) <= total
                and all(sum(task.sprint == name for task in running) <= most for name, most in limits.items())
                and sum(task.spec.heavy for task in running) <= 1
                and not any(overlap(a.spec.files, b.spec.files) for a, b in itertools.combinations(running, 2))
            )

        running, landed = [], set()
        while len(landed) < len(tasks):
            ready = [task for task in tasks if task.state == State.READY and landed >= set(task.spec.depends)]
            free = {name: most - sum(task.sprint == name for task in running) for name, most in limits.items()}
            room = Room(free, total - len(running), not any(task.spec.heavy for task in running))
            choice = choose(ready, running, chains, room)
            assert choose(chance.sample(ready, len(ready)), running, chains, room) == choice
            left = [task for task in ready if task not in choice.start]
            assert set(choice.why_not) == {task.serial for task in left}
            assert allowed(running + choice.start)
            for waiting in left:
                # What keeps it waiting is never a task of lower priority.
                ahead = [task for task in choice.start if task.spec.priority >= waiting.spec.priority]
                assert not allowed([*running, *ahead, waiting])
            for chosen in choice.start:
                chosen.status = status_of(State.RUNNING)
            running += choice.start
            finished = running.pop(chance.randrange(len(running)))
            finished.status = status_of(State.LANDED)
            landed.add(finished.id)

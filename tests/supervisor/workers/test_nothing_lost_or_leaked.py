"""Workers leave random mixes of files, then land, fail or are killed. All work can be got back; no secret leaks."""

import random
import string
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from devspace.supervisor.core.task import Flag
from tests.supervisor.gate.rig import add_remote
from tests.supervisor.workers.test_submitting import sprint, task_of

WRITE = 'mkdir -p "$(dirname "{path}")"; echo {text} > "{path}"'
# The path, and what happens to the file once it is written.
WORK = [
    ("tracked/{id}", ""),
    ("{id}/committed", "git add {path}; git commit -qm Work -- {path} || :"),
    ("{id}/staged", "git add {path}"),
    ("{id}/un tracked é", ""),
    ("{id}/results.csv", ""),
    ("{id}/src/lib/dates.js", ""),
    ("{id}/nested/file", "git init -q {id}/nested"),
    ("{id}/clone/file", "(cd {id}/clone; git init -q; git add .; git commit -qm Inner || :)"),
    ("{id}/shut/file", "chmod 0 {id}/shut"),
]
SECRETS = [
    ("{id}/.env", ""),
    ("{id}/settings.py", ""),
    ("{id}/keys.csv", ""),
    ("{id}/deploy.sh", "git add {path}; git commit -qm Deploy -- {path} || :"),
]
ENDINGS = {
    "done": 'devspace done "Used $DEPLOY_TOKEN"',
    "fail": 'echo "Bad token $DEPLOY_TOKEN"; exit 1',
    "kill": 'touch "$OUT/$DEVSPACE_TASK.waits"; exec sleep 300',
}


@dataclass
class Plan:
    id: str
    ending: str
    files: dict[str, str]
    script: str


def noise(chance):
    return "".join(chance.choices(string.ascii_letters + string.digits, k=36))


def plan(chance, name, ending, planted):
    files, lines = {}, [f"chmod -f 700 {name}/shut || :"]
    secrets = chance.sample(SECRETS, chance.choice([0, 0, 1, 2]))
    for path, then in (*chance.sample(WORK, chance.randint(1, 6)), *secrets):
        text = f"TOKEN={chance.choice(planted)}" if (path, then) in secrets else noise(chance)
        files[path := path.format(id=name)] = f"{text}\n"
        lines += [WRITE.format(path=path, text=text), then.format(id=name, path=path)]
    return Plan(name, ending, files, "\n".join([*lines, ENDINGS[ending]]))


def shown(project, revision):
    return subprocess.run(["git", "show", revision], cwd=project.root, capture_output=True, text=True).stdout


def on_disk(folder, path):
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
    files = (place / path for place in (folder / "worktree", *folder.glob("kept/*")))
    return [file.read_text() for file in files if file.exists()]


def require_work(project, task, files):
    landed = task.state == "landed"
    named = [line for found in task.evidence if found.flag is Flag.LEFT_OUT for line in found.details.split("\n")]
    for path, text in files.items():
        if landed and shown(project, f"sprint/s:{path}") == text:
            continue
        assert not landed or path.startswith(tuple(named)), (task, path)
        saved = [shown(project, f"{task.saved_ref}:{path}")] if task.saved_ref else []
        assert text in saved + on_disk(Path(task.worker.folder), path), (task, path)


def everything_written(project, remote):
    """The store, the logs, the target's history, and every object that the remote was sent."""
    yield from ((path, path.read_bytes()) for path in project.repo.state_dir.rglob("*") if path.is_file())
    for place, command in ((project.root, "log -p sprint/s"), (remote, "cat-file --batch-all-objects --batch")):
        yield place, subprocess.run(["git", *command.split()], cwd=place, capture_output=True, check=True).stdout


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(n, marks=pytest.mark.trial) for n in range(2, 8))])
def test_no_work_is_lost_and_no_secret_gets_out(project, monkeypatch, seed):
    chance = random.Random(seed)
    planted = [noise(chance), f"ghp_{noise(chance)}"]
    monkeypatch.setenv("DEPLOY_TOKEN", planted[0])
    plans = [plan(chance, f"T-{n}", ending, planted) for n, ending in enumerate(["done", *ENDINGS], 1)]
    project.commit({".gitignore": "lib/\n*.csv\n"} | {f"tracked/{one.id}": "before\n" for one in plans})
    remote = add_remote(project)
    for one in plans:
        (project.sandbox.path / f"{one.id}.sh").write_text(one.script)
    project.shell_agent('. "$OUT/$DEVSPACE_TASK.sh"')
    project.configure(workers=len(plans), gate={"remote": "origin", "attempts": 1, "check": "echo $DEPLOY_TOKEN"})

    with sprint(project, "".join(f"- [ ] [{one.id}] Leave files\n" for one in plans)) as supervisor:

        def have_ended():
            tasks = supervisor.store.current()
            # Work that git holds none of changes nothing, and waits for a person.
            for task in (task for task in tasks if task.awaits_decision):
                assert Flag.LEFT_OUT in task.flags
                supervisor.tasks.approve(task.id, None)
            return all(task.state == "failed" or (task.saved_ref and not task.workspace) for task in tasks)

        supervisor.until((project.sandbox.path / f"{plans[-1].id}.waits").exists)
        supervisor.tasks.kill(plans[-1].id)
        supervisor.until(have_ended)
        tasks = [task_of(supervisor, one.id) for one in plans]

    for one, task in zip(plans, tasks, strict=True):
        if one.ending == "done" and not any(text.startswith("TOKEN=") for text in one.files.values()):
            assert task.state == "landed", task
        require_work(project, task, one.files)
    for place, content in everything_written(project, remote):
        assert not any(secret.encode() in content for secret in planted), place

from contextlib import closing

import pytest

from devspace.supervisor.core.store import connect
from tests.support.made_up import random_text
from tests.support.waiting import until

AGENT = """
case $DEVSPACE_TASK in
*T-1) echo a > a.txt; devspace done "Pushed with $GH_TOKEN" --open "Rotate $(sed s/.*=// .env)" ;;
*T-2) echo b > bad.txt ;;
*T-3) printf '%0110d %s\\n' 0 "$NPM_TOKEN"; exit 3 ;;
esac
"""
CHECK = 'echo "$DATABASE_URL $DB_PASS $(cat .env)"; test ! -e bad.txt'


def written(project):
    """All that devspace has written down, but for the copies of .env."""
    with closing(connect(project.repo, create=False)) as db:
        rows = "\n".join(db.iterdump())
    folders = (project.repo.state_dir, project.repo.data_dir)
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file() and path.name != ".env"]
    return rows + "".join(path.read_text(errors="replace") for path in files) + project.git("log", "-p", "--all")


def test_no_secret_is_written_down(project):
    planted = {name: random_text(18) for name in ("GH_TOKEN", "NPM_TOKEN", "DB_PASS", "url", "file")}
    project.env |= {name: planted[name] for name in ("GH_TOKEN", "NPM_TOKEN", "DB_PASS")}
    project.env["DATABASE_URL"] = f"postgres://app:{planted['url']}@db/app"
    project.commit({".gitignore": ".env\n"})
    project.write(".env", f"STRIPE_KEY={planted['file']}\n")
    alerts = project.sandbox.path / "alerts"
    project.shell_agent(AGENT)
    project.configure(
        copy=[".env"],
        sandbox={"env": ["GH_TOKEN"]},
        gate={"check": CHECK, "attempts": 1},
        alerts={"command": f'cat >> {alerts}; echo "posted with $GH_TOKEN" >&2'},
    )
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n- [ ] [T-3] Three\n")
    shown = project.devspace("run", ledger, expect=1).stdout + project.devspace("report", ledger).stdout
    until(lambda: "posted with [GH_TOKEN]" in project.daemon_log(), "the alert")
    everything = shown + written(project) + alerts.read_text()
    assert [name for name, value in planted.items() if value[:9] in everything or value[9:] in everything] == []
    for mark in ("Pushed with [GH_TOKEN]", "Rotate [STRIPE_KEY]", "app:[DATABASE_URL]@db/app [DB_PASS]", "[NPM_TOKEN]"):
        assert mark in everything


@pytest.mark.trial
def test_what_a_person_sends_reaches_the_worker_and_is_then_masked(project):
    secret, heard = random_text(18), project.sandbox.path / "heard"
    project.env["API_TOKEN"] = secret
    project.shell_agent(f'until grep "Use " "$DEVSPACE_PROMPT_FILE" > {heard}; do sleep 0.05; done; echo a > a.txt')
    ledger = project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger, "--detach")
    project.wait("T-1", "running")
    project.devspace("send", "T-1", f"Use {secret}")
    project.devspace("run", ledger)
    assert secret in heard.read_text()
    with closing(connect(project.repo, create=False)) as db:
        rows = "\n".join(db.iterdump())
    assert secret not in rows and "Use [API_TOKEN]" in rows

import pytest

from devspace.supervisor.core.status import State
from devspace.supervisor.system import secrets
from tests.support.made_up import private_key, random_text, token


def test_a_change_that_adds_a_secret_goes_back_and_honest_ones_land(project, gate):
    own, copied, fixture = random_text(12), random_text(12), private_key()
    project.commit({".gitignore": "private.yml\n", "tests/key.pem": fixture})
    project.write("private.yml", f"password: {copied}\n")
    secrets.learn({"DB_PASS": own})
    rig = gate(copy=["private.yml"])
    rig.submit("first", {"a": "a"})
    rig.settle()
    leaky = {
        "config.py": f"PASSWORD = '{own}'\n",
        "copy.txt": f"++ {copied}\n",
        "dump.bin": f"\0\1{token()}\0",
        "my deploy/key": private_key(),
        "api/.env": f"SESSION_SECRET={random_text(14)}\n",
    }
    refused = {name: rig.submit(f"L-{number}", {name: leaky[name]}) for number, name in enumerate(leaky)}
    honest = {
        "tests/copy.pem": fixture,
        ".env.example": "API_KEY=your-key-here\n",
        ".env.test": "DB_PASSWORD=postgres\n",
        "test_db.py": "URL = 'postgres://app:s3cr3t@localhost/test'\n",
    }
    sound = rig.submit("sound", honest)
    rig.settle()
    assert sound.state is State.LANDED and set(honest) <= rig.files() and not set(leaky) & rig.files()
    for name, task in refused.items():
        assert f"adds a secret to {name}" in task.reason
        told = rig.told(task)
        assert f"- {name}: " in told and own not in told and copied not in told


@pytest.mark.parametrize("place", ["file", "message"])
def test_commits_that_hold_a_secret_are_left_out_of_what_lands(gate, place):
    rig, secret = gate(check=None), token()
    first = rig.commit({"a": secret}) if place == "file" else rig.commit({"a": "x"}, message=f"Use\n\ndiff {secret}")
    task = rig.submit("T-1", {"a": "clean"}, parent=first)
    task.summary, task.open_points = f"Used {secret}", [f"Rotate {secret}"]
    rig.settle()
    history = rig.git("log", "-p", rig.target)
    assert task.state is State.LANDED and secret not in history and "Used [token]" in history
    assert "own commits are left out" in " ".join(found.text for found in task.evidence)

"""Commit messages that may be pushed mention nobody, and close only what a person named."""

import pytest

from devspace.supervisor.core.status import AtGate


def land(rig, from_github=False):
    task = rig.submit("T-1", {}, details="As in #7")
    task.status = AtGate(rig.commit({"a": "1"}, message="Ask @ann\n\nFixes #7, closes #8\n"))
    task.summary, task.from_github = "Resolves #9 for @bob", from_github
    rig.store.save(task)
    rig.settle()
    assert rig.project.landed() == ["s/T-1"]
    return rig.git("log", "--format=%B", "main..sprint/s").replace("\N{ZERO WIDTH SPACE}", "|")


@pytest.mark.parametrize(("from_github", "seventh"), [(False, "Fixes #7"), (True, "Fixes issue #7")])
def test_an_agents_messages_are_defused_as_they_land(gate, project, from_github, seventh):
    project.git("remote", "add", "origin", str(project.sandbox.path / "elsewhere"))
    messages = land(gate(check=None), from_github)
    assert f"Ask @|ann\n\n{seventh}, closes issue #8" in messages
    assert "Resolves issue #9 for @|bob" in messages
    assert "@ann" not in messages


def test_without_a_remote_they_are_left_alone(gate):
    messages = land(gate(check=None))
    assert "Ask @ann" in messages and "Resolves #9 for @bob" in messages

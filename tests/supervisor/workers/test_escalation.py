import json

import pytest

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.core.status import Capped, Failed, Landed, Ready
from devspace.supervisor.system.errors import DevspaceError
from tests.support.claude import bash, finish, scripted_claude
from tests.support.in_process import InProcess

LEDGER = "- [ ] [T-1] Mend it\n"
CHECK = "test ! -e bad || { echo 'bad is there'; exit 1; }"


def configure(project, strong, weak="", attempts=1):
    project.shell_agent(f'echo strong >> "$OUT/runs"; cp "$DEVSPACE_PROMPT_FILE" "$OUT/told"\n{strong}', "strong")
    project.shell_agent(f'echo weak >> "$OUT/runs"; echo more >> bad; echo sound > half\n{weak}', "weak")
    project.configure(escalate="strong", gate={"check": CHECK, "attempts": attempts})
    return lambda: (project.sandbox.path / "runs").read_text().split()


def reaches(supervisor, status):
    return supervisor.until(lambda: isinstance(supervisor.store.find("T-1").status, status))


@pytest.mark.trial
def test_another_agent_goes_on_from_the_work_and_the_reasons_even_after_a_crash(project):
    runs = configure(project, "rm bad", weak="devspace done 'All is well'", attempts=2)
    with InProcess(project, LEDGER) as first:
        first.sprints._start(first.store.sprints["s"])
        first.until(lambda: first.store.find("T-1").attempts)
        first.until(lambda: first.store.find("T-1").at_gate)
        # Without the other steps, nothing acts on the gate's decision before the supervisor is gone.
        first.steps[:-1] = [first.gate]
        reaches(first, Ready)
    assert runs() == ["weak", "weak"]
    project.devspace("run", "sprints/s.md")
    assert runs() == ["weak", "weak", "strong"]
    assert project.git("show", "sprint/s:half") == "sound"
    assert "All is well" not in project.git("log", "-1", "sprint/s")
    told = (project.sandbox.path / "told").read_text()
    assert all(part in told for part in ("Mend it", "take this task over", "attempt 1 of 2", "bad is there"))
    assert project.json("status")["tasks"][0]["agent"] == "strong"


def test_it_happens_once_and_retry_begins_with_the_first_agent(project):
    runs = configure(project, "echo worse >> bad")
    with InProcess(project, LEDGER) as supervisor:
        supervisor.sprints._start(supervisor.store.sprints["s"])
        reaches(supervisor, Failed)
        assert runs() == ["weak", "strong"]
        configure(project, "true", weak="rm bad")
        supervisor.tasks.retry("T-1")
        reaches(supervisor, Landed)
    assert runs() == ["weak", "strong", "weak"]


def test_the_second_agent_gets_no_cap_of_its_own(project):
    usage = json.dumps({"id": "a", "model": "m", "input": 1_000_000})
    runs = configure(project, "rm bad", weak=f"echo '{usage}' >> $DEVSPACE_USAGE_FILE")
    project.configure(prices={"m": {"input": 1, "output": 1}})
    with InProcess(project, LEDGER) as supervisor:
        supervisor.sprints._start(supervisor.store.sprints["s"])
        supervisor.until(lambda: supervisor.store.find("T-1").at_gate)
        project.configure(budget={"task_usd": 1})
        reaches(supervisor, Capped)
        assert runs() == ["weak"]
        supervisor.tasks.resume("T-1", None, None)
        reaches(supervisor, Landed)
    assert runs() == ["weak", "strong"]


@pytest.mark.quick
@pytest.mark.parametrize("setting", [{"escalate": "cluade"}, {"gate": {"reviewer": "cluade"}}])
def test_an_unknown_agent_is_named_at_once(project, setting):
    project.configure(**setting)
    with pytest.raises(DevspaceError, match="'cluade', but there is no such agent"):
        load_config(project.root)


@pytest.mark.trial
def test_the_real_claude_code_takes_over_with_its_own_model_and_conversation(sandbox, project):
    def model(request):
        return bash("git rm -q bad && echo ok > good" if "take this task over" in request.text else "touch bad")

    agents = {"strong": {"cli": "claude", "model": "claude-opus-4-5"}}
    project.configure(escalate="strong", permissions="unattended", agents=agents, gate={"check": CHECK, "attempts": 1})
    with scripted_claude(sandbox, project) as claude:
        marker = claude.script("work", [model, *finish("Done")])
        project.devspace("run", project.ledger(f"- [ ] [T-1] Mend it {marker} | model: claude-haiku-4-5\n"))
        first, *_, last = claude.asked("work")
    assert (first.model, last.model) == ("claude-haiku-4-5", "claude-opus-4-5")
    assert first.session != last.session
    assert "bad is there" in last.text
    assert project.git("show", "sprint/s:good") == "ok"

import json

import pytest

from devspace.supervisor.agents.adapter import QUEUE_TIMEOUT, Verdict
from devspace.supervisor.agents.claude.permissions import permission_settings
from devspace.supervisor.config.schema import Config, E2eSettings
from tests.supervisor.agents.claude.transcripts import Reader


def with_rules(tmp_path, **rules):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(json.dumps({"permissions": rules}))
    return Reader(tmp_path, Config(e2e=E2eSettings(commands=("npm run e2e",))))


@pytest.mark.parametrize(
    ("rule", "queued"),
    [
        ("Bash(make test)", ["make test"]),
        ("Bash(npx playwright test:*)", ["npx playwright test *"]),
        ("Bash(npm run *)", ["npm run e2e *"]),
        ("Bash(npx:*)", ["npx playwright test *", "npx cypress run *"]),
        ("Bash(npx playwright *)", ["npx playwright test *"]),
        ("Bash(rm *)", []),
        ("Bash(git *)", []),
        ("Read(./**)", []),
    ],
)
def test_an_allow_rule_carries_over_to_the_queue_only_for_test_runs(tmp_path, rule, queued):
    allowed = permission_settings(with_rules(tmp_path, allow=[rule]).session, interactive=True)["allow"]

    assert [found for found in allowed if "devspace e2e" in found] == [f"Bash(devspace e2e -- {q})" for q in queued]


def test_an_allow_rule_carries_over_to_the_scripts_that_are_test_runs(tmp_path):
    session = with_rules(tmp_path, allow=["Bash(pnpm run *)"]).session
    session.cwd.mkdir(exist_ok=True)
    (session.cwd / "package.json").write_text(json.dumps({"scripts": {"browser": "cypress run", "deploy": "true"}}))

    allowed = permission_settings(session, interactive=True)["allow"]

    assert [found for found in allowed if "devspace e2e" in found] == ["Bash(devspace e2e -- pnpm run browser *)"]


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("devspace e2e -- npm run e2e", None),
        ("devspace e2e -- timeout 60 npm run e2e --prod", "deny"),
        ("devspace e2e -- bash -c 'serve & npm run e2e --prod'", "deny"),
        ("devspace e2e --timeout 5 -- npm run e2e --prod", "deny"),
        ("devspace lock db -- npx cypress run", "ask"),
        ("cd web && devspace e2e -- npx cypress run | tail", "ask"),
    ],
)
def test_deny_and_ask_rules_see_through_the_queue_and_nothing_is_ever_allowed(tmp_path, command, decision):
    reader = with_rules(tmp_path, deny=["Bash(npm run e2e --prod*)"], ask=["Bash(npx cypress:*)"])
    payload = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "x", "description": "d"}}

    answer = json.loads(reader.adapter.answer_hook(reader.session, payload, Verdict(command=command)))

    assert answer["hookSpecificOutput"].get("permissionDecision") == decision
    expected = {"command": command, "description": "d", "timeout": QUEUE_TIMEOUT * 1000}
    assert answer["hookSpecificOutput"]["updatedInput"] == expected

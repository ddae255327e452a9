import subprocess

import pytest

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.rewrite import through_queue
from devspace.supervisor.system.shell import simple_commands

SETTINGS = E2eSettings(commands=("npm run e2e", "./scripts/browser.sh"), runners=("nightwatch",))


@pytest.mark.parametrize(
    "marked",
    [
        "^npx playwright test cart.spec.ts",
        "cd 画面 && CI=1 ^npx --yes playwright test 2>&1 | tail -20",
        "time ^timeout 600 xvfb-run -a yarn cypress run",
        "exec -a suite ^npx playwright test",
        "^pnpm --filter web exec playwright test",
        "^npx cross-env CI=1 playwright test",
        "^dotenv -e .env.test -- corepack pnpm playwright test",
        "^env -u CI node_modules/.bin/wdio run wdio.conf.js > out.txt",
        "^bash -lc 'cd web && npm run e2e && npm run e2e'",
        'out=$(^npm run -s e2e -- --grep "$name"); echo "$out"',
        "for spec in a b; do ^npm --prefix web run e2e $spec || break; done",
        "! ^bash scripts/browser.sh\n^npx nightwatch",
        "^nohup npx playwright test > log &",
        "^sh <<EOF\nnpx playwright test\nEOF",
        "devspace e2e -- npm run e2e && ^npm run e2e",
        "^devspace lock db -- npx playwright test",
    ],
)
def test_the_queue_is_put_in_front_of_the_runner(marked):
    rewritten = through_queue(marked.replace("^", ""), SETTINGS)
    assert rewritten == marked.replace("^", "devspace e2e -- ")
    assert through_queue(rewritten, SETTINGS) is None


@pytest.mark.parametrize(
    "line",
    [
        "devspace e2e -- npx playwright test",
        "timeout 900 devspace e2e --no-wait -- sh -c 'npm run e2e'",
        "devspace lock e2e -- npx playwright test",
        "git commit -m 'npx playwright test passes'",
        "echo npm run e2e # npx playwright test",
        "cat > notes.md <<EOF\nnpx playwright test\nEOF",
        "grep -rn 'cypress run' .",
        "npx playwright install && npx playwright test --list",
        "npm run e2e:lint; npm run build; npm i -D wdio",
        "command -v wdio",
        "cat scripts/browser.sh; bash -n scripts/browser.sh",
        "",
    ],
)
def test_the_rest_is_left_alone(line):
    assert through_queue(line, SETTINGS) is None


@pytest.mark.parametrize(
    "line",
    [
        'x=\'a  b\'; mkdir -p web; cd web && A=1 suite "$x" $x <<< in | tr a-z A-Z; pwd; suite || echo "failed $?"',
        'echo "it\'s" > server.log & wait; suite; cat server.log',
        "eval 'suite one'",
    ],
)
def test_a_rewritten_line_does_the_same_but_under_the_lock(desk, line):
    desk.script("suite", '#!/bin/sh\necho "$A $# $* $PWD $(cat)"; echo "${DEVSPACE_HOLDS:-bare}" >> ~/holds; exit 5')
    rewritten = through_queue(line, E2eSettings(commands=("suite",)))
    results, holds = [], desk.sandbox.home / "holds"
    for script, expected in ((line, "bare"), (rewritten, "e2e/")):
        holds.write_text("")
        done = subprocess.run(["bash", "-c", script], cwd=desk.path, input=b"", capture_output=True)
        results.append((done.returncode, done.stdout))
        assert {word[:4] for word in holds.read_text().split()} == {expected}
    assert results[0] == results[1]


def test_a_server_started_on_the_same_line_waits_too():
    line = "npm start & sleep 3; npm run e2e"
    assert through_queue(line, SETTINGS) == f"devspace e2e -- bash -c '{line}'"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("a 'b c' \"d\\\"e\" f\\ g h'i'$j", [("a", "b c", 'd"e', "f g", "hi$j")]),
        ("time -p env A=1 nice -n 5 sudo -u me git stash", [("git", "stash")]),
        ("true && git 2>/dev/null stash", [("true",), ("git", "stash")]),
        ("bash -o pipefail -ec \"a; sh -c 'b 1'\" | c $(d)", [("a",), ("b", "1"), ("c", "$(d)"), ("d",)]),
        ("bash script.sh -c x; env", [("bash", "script.sh", "-c", "x"), ("env",)]),
    ],
)
def test_commands_are_found_and_unwrapped(script, words):
    assert [command.words for command in simple_commands(script)] == words

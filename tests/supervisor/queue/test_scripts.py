import json
import os
import subprocess

import pytest

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.rewrite import scripted_runs, through_queue

SCRIPTS = {
    "test:e2e": "cross-env CI=1 playwright test",
    "test:unit": "vitest run",
    "test": "npm run test:unit && npm run test:e2e",
    "all": "run-s lint 'test:*'",
    "lint": "eslint playwright.config.js",
    "release": "echo done",
    "prerelease": "yarn test:e2e",
    "served": "start-server-and-test start 3000 test:e2e",
    "both": "concurrently vite npm:test:e2e",
    "pw": "playwright",
    "web": "cd apps/web && npm run browser",
    "made": "make e2e",
    "circle": "npm run circle -- again",
    "queued": "devspace e2e -- playwright test",
    "own": "nightwatch",
}
MAKEFILE = """\
NPX ?= npx
RUN = $(NPX) playwright \\
  test
A = $(A) $(A)
-include mk/*.mk missing.mk
.PHONY: check e2e
check: unit e2e  ## everything
unit: ; @echo playwright test $(A) $(shell touch ran)
e2e: export CI = 1
e2e:
ifdef CI
\t@$(RUN) $(ARGS)
endif
browser-%:
\t-$(RUN) --project $*
down:
\t$(MAKE) -C apps/web
separate:
\tcd apps/web
\tnpm run browser
"""
JUSTFILE = """\
runner := "npx playwright"
alias e := e2e
unit:
    echo unit
e2e project="a:b": unit
    @{{ runner }} test --project {{project}}
ci: unit && (e2e "x")
script:
    #!/bin/sh
    cd apps/web
    npm run browser
"""
SETTINGS = E2eSettings(runners=("nightwatch",))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("scripts")
    files = {
        "package.json": json.dumps({"scripts": SCRIPTS, "workspaces": ["apps/*"]}),
        "apps/web/package.json": json.dumps({"name": "@shop/web", "scripts": {"browser": "cypress run"}}),
        "apps/web/Makefile": "all:\n\tpnpm browser\n",
        "apps/api/package.json": json.dumps({"name": "api", "scripts": {"browser": "true", "test": "jest"}}),
        "broken/package.json": "{",
        "mk/more.mk": "include Makefile\ndefine suite\n\t@wdio $(1)\nendef\nincluded:\n\t$(call suite,a)\n",
        "Makefile": MAKEFILE,
        "justfile": JUSTFILE,
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    os.mkfifo(root / "broken/Makefile")
    subprocess.run(["git", "init", "-q", root], check=True)
    return root


@pytest.mark.parametrize(
    "marked",
    [
        *(f"^npm run {name}" for name in ("test:e2e", "all", "release", "served", "both", "web", "made", "own")),
        *("^npm t", "^pnpm test:e2e", "^yarn run test:e2e", "^bun run test", "^node --run test:e2e"),
        *("^npm run pw -- test", "^corepack pnpm test | tail", "cd mk && CI=1 ^npm test"),
        *("cd apps/web && ^yarn browser", "(cd apps/api && true); ^npm test", "^sh -c 'cd apps/web; bun browser'"),
        *("^npm run browser -w apps/web", "^npm --workspace=@shop/web run browser", "^npm run browser --workspaces"),
        *("^npm --prefix apps/web run browser", "^pnpm --filter web browser", "^pnpm -r run browser"),
        *("^yarn workspace @shop/web browser", "^yarn workspaces foreach -A run browser", "^npx turbo run browser"),
        *("^bun --filter './apps/*' browser", "cd apps/api && ^pnpm -w test", "^devspace lock db -- npm test"),
        *("^make", "^make -j 4", "^make unit e2e", "^make browser-firefox", "^make down", "^make included"),
        *("^make -Capps/web", "^make -f mk/more.mk included", "^just e", "^just ci", "cd mk; ^just script"),
    ],
)
def test_a_runner_behind_a_script_takes_its_turn(root, marked):
    rewritten = through_queue(marked.replace("^", ""), SETTINGS, root)
    assert rewritten == marked.replace("^", "devspace e2e -- ")
    assert through_queue(rewritten, SETTINGS, root) is None


@pytest.mark.parametrize(
    "line",
    [
        *(f"npm run {name}" for name in ("test:unit", "lint", "circle", "queued", "missing", "", "pw install")),
        *("npm run test:e2e -- --list", "yarn test:e2e --list", "npm run release --ignore-scripts", "bun test"),
        *("npm install test", "cd apps/api && npm test", "npm run browser -w api", "pnpm -F api browser"),
        *("make unit", "make -n e2e", "make separate", "make e2e RUN=true", "make e2e ARGS=--list", "just"),
        *(
            "just --dry-run e2e",
            "cd broken && npm test && make",
            "echo make e2e",
            f"cd {'x' * 5000}; make -C {'x' * 5000}",
        ),
    ],
    ids=lambda line: line[:40],
)
def test_other_scripts_are_left_alone_and_nothing_is_run(root, line):
    assert through_queue(line, SETTINGS, root) is None
    assert not (root / "ran").exists()


def test_the_runs_are_listed_for_an_agents_permission_rules(root):
    listed = set(scripted_runs(SETTINGS, root))
    assert {"npm run test:e2e", "pnpm browser", "make check", "just ci"} <= listed
    assert listed.isdisjoint({"npm run lint", "make unit", "just unit"})

import base64
import json

import pytest

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


@pytest.fixture
def shell(project):
    """A project whose agent runs its prompt as a shell script. $OUT is a folder for evidence."""
    project.shell_agent('. "$DEVSPACE_PROMPT_FILE"')
    return project


def run(project, *args, **options):
    """The JSON result of `devspace exec`."""
    return json.loads(project.devspace("exec", "--output-format=json", *args, **options).stdout)


def worktrees_and_refs(project):
    trees = [
        line for line in project.git("worktree", "list", "--porcelain").splitlines() if line.startswith("worktree")
    ]
    return len(trees), project.git("for-each-ref", "--format=%(refname)").split()


def waits_for(name):
    """A script that says it has begun and then waits to be let go."""
    return f'touch "$OUT/{name}.began"; until [ -e "$OUT/{name}.go" ]; do sleep 0.05; done'

"""A team with rules: real SSH signing, and a bare remote that takes only signed, linear, conventional commits."""

import subprocess

from tests.supervisor.gate.rig import add_remote, script

CONVENTIONAL = r"^(feat|fix|docs|test|refactor|chore|revert)(\(.+\))?: [^A-Z]"
COMMIT_MSG = f'head -1 "$1" | grep -Eq \'{CONVENTIONAL}\' || {{ echo "not conventional"; exit 1; }}'
_PRE_RECEIVE = f"""
refuse() {{ echo "$ref: $1: $(git log -1 --format=%s $commit)" | tee -a refused >&2; exit 1; }}
while read -r old new ref; do
    case $new in *[!0]*) ;; *) continue ;; esac
    for commit in $(git rev-list $new --not --all); do
        git verify-commit $commit 2>/dev/null || refuse "not signed"
        git rev-parse -q --verify $commit^2 >/dev/null && refuse "a merge"
        git log -1 --format=%s $commit | grep -Eq '{CONVENTIONAL}' || refuse "not conventional"
    done
done
exit 0
"""


def sign_with_ssh(project):
    """For every repository in the sandbox."""
    key, signers = project.sandbox.home / ".ssh/id_ed25519", project.sandbox.home / "signers"
    key.parent.mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"test@example.com {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingkey": key, "gpg.ssh.allowedSignersFile": signers}
    for name, value in (settings | {"commit.gpgsign": "true"}).items():
        project.git("config", "--global", name, str(value))


def add_strict_remote(project):
    """It holds every ref to its rules, and lists what it has refused in its file `refused`."""
    bare = add_remote(project)
    script(bare / "hooks/pre-receive", _PRE_RECEIVE)
    return bare


def signatures(project, *revisions, cwd=None):
    """G for each good one."""
    return project.git("log", "--format=%G?", *revisions, cwd=cwd).split()


def subjects(project, *revisions, cwd=None):
    return project.git("log", "--reverse", "--topo-order", "--format=%s", *revisions, cwd=cwd).split("\n")

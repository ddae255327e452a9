#!/bin/sh
# Installs what the git trials need: git-crypt, Git LFS, and a git that has reftables and hooks in its configuration.
set -eu
cd "$(dirname "$0")/.."

sh scripts/system-tools.sh git-crypt git-lfs

is_new() {
    "$1" --version 2>/dev/null | awk '{ split($3, n, "."); new = n[1] > 2 || n[2] >= 54 } END { exit !new }'
}

tools=.tools/git
if is_new git || is_new "${DEVSPACE_NEW_GIT:-$tools/bin/git}"; then
    exit 0
fi
if command -v micromamba >/dev/null; then
    echo "Installing git 2.54 or later from conda-forge into $tools"
    micromamba create -q -y -p "$PWD/$tools" -c conda-forge 'git>=2.54' && exit 0
fi
echo "git 2.54 or later is missing, so the trials of reftables and configured hooks will be skipped." >&2
echo "To run them, install one and set DEVSPACE_NEW_GIT to its path." >&2

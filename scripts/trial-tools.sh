#!/bin/sh
# Installs what the trials need, and does nothing about what is already there.
set -eu
cd "$(dirname "$0")/.."

sh scripts/system-tools.sh npm chromium

pinned=tests/supervisor/queue/playwright/package.json
tools=.tools/playwright
if ! cmp -s "$pinned" "$tools/installed.json"; then
    echo "Installing @playwright/test, as pinned in $pinned, into $tools (no browser is downloaded)."
    mkdir -p "$tools"
    cp "$pinned" "$tools/package.json"
    npm install --prefix "$tools" --include=dev --ignore-scripts --no-package-lock --no-audit --no-fund
    cp "$pinned" "$tools/installed.json"
fi

managers=tests/supervisor/workspaces/managers
tools=.tools/managers
command -v cargo >/dev/null || sh scripts/system-tools.sh cargo
if ! cat "$managers/requirements.txt" "$managers/package.json" | cmp -s - "$tools/installed"; then
    echo "Installing uv, Poetry and pnpm, as pinned in $managers, into $tools."
    rm -rf "$tools"
    .venv/bin/python -m venv "$tools/python"
    "$tools/python/bin/pip" install -q -r "$managers/requirements.txt"
    # The trials' own projects install from these, so that they need no network.
    "$tools/python/bin/pip" download -q -d "$tools/wheels" setuptools wheel hatchling editables poetry-core pytest colorama
    cp "$managers/package.json" "$tools/"
    npm install --prefix "$tools" --no-package-lock --no-audit --no-fund
    cat "$managers/requirements.txt" "$managers/package.json" >"$tools/installed"
fi

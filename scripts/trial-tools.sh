#!/bin/sh
# Installs what the Playwright trial needs, and does nothing if that is already there.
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

#!/bin/sh
# Installs what the Playwright trial needs, and does nothing if that is already there.
set -eu
cd "$(dirname "$0")/.."

pinned=tests/locks/playwright/package.json
tools=.tools/playwright
if ! cmp -s "$pinned" "$tools/installed.json"; then
    echo "Installing @playwright/test, as pinned in $pinned, into $tools (no browser is downloaded)."
    mkdir -p "$tools"
    cp "$pinned" "$tools/package.json"
    npm install --prefix "$tools" --include=dev --ignore-scripts --no-package-lock --no-audit --no-fund
    cp "$pinned" "$tools/installed.json"
fi

if ! command -v chromium >/dev/null; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "The trial needs Chromium on PATH. On Debian: sudo apt-get install chromium" >&2
        exit 1
    fi
    echo "Installing Debian's chromium package on this machine."
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium
fi

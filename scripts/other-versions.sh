#!/bin/sh
# Runs a short set of tests on the lowest declared dependencies ("lowest") or on the newest Python ("newest").
set -eu
cd "$(dirname "$0")/.."

uv=.tools/managers/python/bin/uv
venv=.tools/$1

# The newest python3.N on PATH or in .tools, if it is newer than the one that the other tests use.
newest_python() {
    oldest=$(.venv/bin/python -c 'import sys; print(sys.version_info.minor + 1)')
    for minor in $(seq 30 -1 "$oldest"); do
        PATH="$PWD/.tools/python/bin:$PATH" command -v "python3.$minor" && return
    done
    return 1
}

case "$1" in
lowest)
    echo "Installing the lowest versions that pyproject.toml allows into $venv"
    $uv venv -q --clear --python .venv/bin/python "$venv"
    $uv pip install -q --python "$venv" --compile-bytecode --resolution lowest-direct -r pyproject.toml --extra slack
    ;;
newest)
    if [ ! -d .tools/python ] && command -v micromamba >/dev/null; then
        echo "Installing the newest Python from conda-forge into .tools/python"
        micromamba create -q -y -p "$PWD/.tools/python" -c conda-forge python || rm -rf .tools/python
    fi
    if ! python=$(newest_python); then
        echo "SKIPPED: there is no Python newer than $(.venv/bin/python -V), so none was tested." >&2
        echo "Install micromamba, or put a newer python3.N on PATH." >&2
        exit 0
    fi
    echo "Installing devspace's libraries for $("$python" -V) into $venv"
    $uv venv -q --clear --python "$python" "$venv"
    $uv pip install -q --python "$venv" --compile-bytecode -c constraints.txt -r pyproject.toml --extra slack
    ;;
esac
$uv pip install -q --python "$venv" -c constraints.txt pytest pytest-timeout pytest-xdist aiohttp
$uv pip install -q --python "$venv" --no-deps -e .

# Between them, these use every library.
"$venv/bin/pytest" -q -n "${WORKERS:-3}" -p no:cacheprovider \
    tests/supervisor/config/test_detection.py \
    tests/supervisor/core/test_migration.py \
    tests/supervisor/ledger/test_reading.py \
    tests/supervisor/queue/test_rewrite.py \
    tests/supervisor/spend/test_meter.py \
    tests/supervisor/sprints/test_live_ledger.py \
    tests/supervisor/system \
    tests/tui/screen/test_sprints.py

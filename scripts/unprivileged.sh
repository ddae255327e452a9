#!/bin/sh
# For root: runs a command as `nobody`, in a copy of this folder that is deleted afterwards.
# Root is exempt from file permissions, so tests that pass for root may fail for everyone else.
set -eu
cd "$(dirname "$0")/.."

as_nobody() {
    setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
}

# Programs in root's own home are out of reach, so the system's take their place.
reachable=
IFS=:
for folder in $PATH; do
    if as_nobody test -x "$folder"; then reachable=${reachable:+$reachable:}$folder; fi
done
unset IFS
PATH=$reachable
sh scripts/system-tools.sh make git tmux bwrap npm python3 gh ssh-keygen
python3 -c 'import ensurepip' 2>/dev/null || sh scripts/system-tools.sh python3-venv

# A copy, because the folders above this one may be closed to others.
home=$(mktemp -d /tmp/devspace-XXXXXX)
trap 'rm -rf "$home"' EXIT
trap 'exit 130' HUP INT TERM
mkdir -p "$home/project" "$home/tmp" "$home/.config"
tar -c --exclude=./.venv --exclude=./.tools --exclude='./.*_cache' . | tar -x -C "$home/project"
# These say where packages come from.
for settings in .config/pip .pip .npmrc; do
    if [ -e "$HOME/$settings" ]; then cp -RL "$HOME/$settings" "$home/$settings"; fi
done
chown -Rh nobody: "$home"

cd "$home/project"
unset XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR XDG_STATE_HOME
as_nobody env HOME="$home" TMPDIR="$home/tmp" USER=nobody LOGNAME=nobody "$@"

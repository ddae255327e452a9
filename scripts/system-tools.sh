#!/bin/sh
# Installs each named program that is missing, with the system's package manager.
set -eu

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

for tool in "$@"; do
    command -v "$tool" >/dev/null && continue
    if [ "$tool" = bwrap ]; then
        [ "$(uname)" = Linux ] || continue
        tool=bubblewrap
    fi
    if [ "$tool" = ssh-keygen ]; then
        command -v apt-get >/dev/null && tool=openssh-client || tool=openssh
    fi
    echo "Installing $tool with the system's package manager"
    if command -v apt-get >/dev/null; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$tool"
    elif command -v dnf >/dev/null; then
        as_root dnf install -y "$tool"
    elif command -v pacman >/dev/null; then
        as_root pacman -S --needed --noconfirm "$tool"
    elif command -v brew >/dev/null; then
        brew install "$tool"
    else
        echo "No known package manager. Install $tool, then run this again." >&2
        exit 2
    fi
done

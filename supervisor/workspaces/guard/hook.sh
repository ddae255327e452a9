# Every git hook of a worker. It guards refs against a git that did not come through PATH, then runs the project's hook.

hook=${0##*/}

refuse() {
    printf '%s\n' "$1" >&2
    exit 1
}

unguarded() {
    "$git" -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"
}

# Whether the git that called this hook has one of these words among its arguments.
called_by() {
    if [ -r "/proc/$PPID/cmdline" ]; then
        caller=$(tr '\0' '\n' <"/proc/$PPID/cmdline")
    elif caller=$(ps -o args= -p "$PPID" 2>/dev/null); then
        caller=$(printf %s "$caller" | tr ' ' '\n')
    else
        # On macOS, ps is setuid, so no sandbox runs it.
        caller=$("$python" -E -P -c 'import psutil, sys; print(*psutil.Process(int(sys.argv[1])).cmdline(), sep="\n")' "$PPID")
    fi
    for word; do
        case "$newline$caller$newline" in *"$newline$word$newline"*) return 0 ;; esac
    done
    return 1
}

check_update() {
    case "$ref" in
    "refs/heads/$branch") case "$new" in *[!0]*) return ;; esac && advice=$advice_branch ;;
    refs/heads/*) advice=$advice_branch ;;
    refs/devspace/*) advice=$advice_saved ;;
    refs/stash) [ -z "${DEVSPACE_IN_HOOK-}${GIT_INDEX_FILE-}" ] || return 0 && advice=$advice_stash ;;
    *) return ;;
    esac
    # Packing, which is part of git gc, writes and deletes every ref without moving any.
    if [ -n "$packing" ] || called_by pack-refs; then
        packing=yes
        return
    fi
    # git checkout -b changes the files before it makes the branch.
    if called_by checkout switch; then
        unguarded read-tree -m -u "$new" HEAD
    fi
    refuse "$advice"
}

# A checkout of another branch that got past the monitor is undone.
check_checkout() {
    case "$1" in *[!0]*) ;; *) return ;; esac
    case "$("$git" symbolic-ref --quiet HEAD)" in
    "refs/heads/$branch") return ;;
    "") [ "$("$git" rev-parse --absolute-git-dir)" = "$common" ] || return 0 ;;
    esac
    unguarded checkout --quiet '@{-1}' --
    refuse "$advice_branch"
}

newline='
'
packing=''
case "$hook ${1-}" in
"reference-transaction prepared")
    updates=''
    while read -r old new ref; do
        check_update </dev/null
        updates="$updates$old $new $ref$newline"
    done
    ;;
fsmonitor*)
    # git asks this before it reads the index, so before reset --hard or stash pop has changed a file. It takes no
    # refusal for an answer, so a refused git is ended. Failing makes git look at the files itself.
    if [ . -ef "$folder/worktree" ] && ! [ "${GIT_DIR-}" -ef "$common" ]; then
        changing_verbs='checkout switch stash --autostash'
    fi
    if called_by $changing_verbs; then
        "$python" -E -P -m devspace.supervisor.workspaces.guard "$folder" "$git" caller "$PPID"
    fi
    exit 1
    ;;
post-index-change*)
    # git leaves a submodule behind when it merges or resets, and the next commit would then move it back.
    if [ -f .gitmodules ] && [ . -ef "$folder/worktree" ] &&
        unguarded diff-files --ignore-submodules=dirty | grep -q '^:160000 160000'; then
        "$python" -E -P -m devspace.supervisor.workspaces.guard "$folder" "$git" submodules
    fi
    ;;
post-checkout*) [ "$3" = 0 ] || check_checkout "$1" ;;
esac

# Looked up each time, as `setup` may install hooks.
# An empty value is an agent CLI's refusal to run the repository's code.
project="$common/hooks"
while IFS= read -r path; do
    [ "$path" = "$hooks" ] || project=$path
done <<END
$("$git" config --type=path --get-all core.hooksPath; printf '%s\n' "$hooks")
END
[ -n "$project" ] && [ -f "$project/$hook" ] && [ -x "$project/$hook" ] || exit 0

# Hook managers such as lint-staged keep a backup in the stash while they run. git puts itself first on a hook's PATH.
export DEVSPACE_IN_HOOK=1 PATH="$folder/bin:$PATH"
if [ -n "${updates-}" ]; then
    printf %s "$updates" | "$project/$hook" "$@"
else
    exec "$project/$hook" "$@"
fi

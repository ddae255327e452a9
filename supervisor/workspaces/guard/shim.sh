# Stands in for git on a worker's PATH. Agents call git all the time, so Python starts only where it is needed.

case "${GIT_CONFIG_PARAMETERS-}" in
*"$settings"*) ;;
*) export GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }$settings" ;;
esac

# $options refers to the arguments before the verb by number, so that none of their text is ever evaluated.
verb='' options='' count=0 is_value=''
for word; do
    count=$((count + 1))
    if [ -n "$is_value" ]; then
        is_value=''
    else
        case "$word" in
        -C | -c | --git-dir | --work-tree | --namespace | --config-env | --attr-source) is_value=yes ;;
        -*) ;;
        *) verb=$word && break ;;
        esac
    fi
    options="$options \"\${$count}\""
done

case "$verb" in
config | rev-parse | lfs)
    # Hook installers ask these where hooks go. They must get the project's answer, not the guard's folder.
    before=${GIT_CONFIG_PARAMETERS%%"$settings"*} after=${GIT_CONFIG_PARAMETERS#*"$settings"}
    GIT_CONFIG_PARAMETERS=${before% }$after
    GIT_CONFIG_PARAMETERS=${GIT_CONFIG_PARAMETERS# }
    exec "$git" "$@"
    ;;
esac
case " $harmless " in *" ${verb:-help} "*) exec "$git" "$@" ;; esac

found=$(eval "\"\$git\" $options rev-parse --absolute-git-dir" 2>/dev/null)
case "$found" in
"$own") case " $local_verbs " in *" $verb "*) exec "$git" "$@" ;; esac ;;
"$common" | "$common"/worktrees/* | "$users" | "$users"/worktrees/*) ;;
*) exec "$git" "$@" ;;
esac

"$python" -E -P -m devspace.supervisor.workspaces.guard "$folder" "$git" arguments "$@" </dev/null || exit
exec "$git" "$@"

# Stands in for a worker's runner.py while the agent runs, in the same process and a twentieth of the memory.
#
#     dash runner.sh RECORDS WAKINGS RUNNER...
#
# RUNNER becomes the agent. With two more words, it takes this process back: `ended STATUS`, or the name of a signal
# and the agent's pid. RECORDS are descriptors of locked JSON files, whose modification time is a heartbeat. WAKINGS are
# what `wait` returns at SIGALRM, which is the runner's timer, and at SIGCHLD. Ctrl-C is ignored from the start.
records=$1 wakings=$2
shift 2
go_back='trap "" ALRM TERM HUP; exec "$@"'
trap : ALRM CHLD
trap "$go_back SIGTERM 0\$!" TERM
trap "$go_back SIGHUP 0\$!" HUP

"$@" &
while :; do
    state=
    while read -r key state _ && [ "$key" != State: ]; do :; done 2>/dev/null <"/proc/$!/status"
    # Ctrl-Z: there is no prompt here at which to bring it back.
    [ "$state" = T ] && kill -CONT 0 $! 2>/dev/null
    # The first byte over itself, as `touch` would cost a process at every beat.
    for record in $records; do printf { 2>/dev/null 1<>"/proc/self/fd/$record"; done
    # This also reaps the processes that have been adopted.
    wait $! 2>/dev/null
    status=$?
    case " $wakings " in
        *" $status "*) [ "$state" ] || break ;;
        *) break ;;
    esac
done
eval "$go_back ended $status"

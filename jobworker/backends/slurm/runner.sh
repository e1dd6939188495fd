# shellcheck shell=sh disable=SC2064,SC2094,SC2154,SC2034,SC2317
# Runs one command as a batch job, and notes how it ended, since Slurm soon forgets. Slurm ends the processes.
# It is given what launch.sh is, with the job's count of restarts as $machine, and $forwards_term.

# Becomes the command. The first argument would make a session, in which some clusters lose track of a process.
become() {
  shift
  find_program "$1"
  # A shell has its background jobs ignore SIGINT, and only GNU's env can undo that.
  # shellcheck disable=SC2016
  ! /usr/bin/env --default-signal >/dev/null 2>&1 || exec /usr/bin/env --default-signal /bin/sh -c 'exec "$@"' sh "$@"
  exec "$@"
}

pass_on() {
  interrupted=yes
  kill "-$1" "$leader" 2>/dev/null
}

# A cancel's SIGTERM goes to every process, and a second one could cut the command's tidying short.
note_term() {
  interrupted=yes told_to_stop=yes
  [ -z "$forwards_term" ] || pass_on TERM
}

# A requeued job ends here, if it has started before.
claim_run
rm -f "$run/runner"
mkfifo "$run/output" || exit

# These are meant for the user's script, as with --signal=B:USR1.
signals="HUP INT QUIT USR1 USR2 ALRM XCPU"
# shellcheck disable=SC2086
(trap '' TERM $signals && exec cat) <"$run/output" &
copier=$!
exec 5>"$run/output"
told_to_stop=
trap note_term TERM
for signal in $signals; do
  trap "pass_on $signal" "$signal"
done
(
  exec >&5 2>&5 5>&-
  enter_and_launch
) &
leader=$!
exec 5>&-

while
  interrupted=
  wait "$leader" 2>/dev/null
  status=$?
  [ "$interrupted" ] && [ "$status" -gt 128 ]
do :; done

# A program may exit with 0 when it is told to stop, with its work half done.
[ -z "$told_to_stop" ] || status=143
note_ending "$status"
exit "$status"

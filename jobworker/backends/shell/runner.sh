# shellcheck shell=sh disable=SC2094,SC2154,SC2034
# Runs one command and notes how it ended. It has a session of its own, so it outlives the call that started it.
# It is given what launch.sh is, $grace in tenths of a second, and as $4 the $has_gnu_env of calls.sh.
# It writes the ending once nothing of the run is left.
#
# Also in the run's directory:
#   control   a FIFO. All of the run's processes hold it open, so the run is alive for as long as it has a reader.
#             A process id would not do, since it is reused. The line "stop" cancels the run.
#   stopping  says that a cancel came in time.

# A shell has its background jobs ignore SIGINT, and only GNU's env can undo that.
with_default_signals() {
  # env starts sooner with no locale to load. The command gets its own back.
  set -- ${LC_ALL+"LC_ALL=$LC_ALL"} "$@"
  export LC_ALL=C
  exec /usr/bin/env --default-signal -u LC_ALL "$@"
}
# The choice is kept in the function, since the spec may set any variable.
[ -n "$4" ] || with_default_signals() { :; }

# Becomes the command, in a process group of its own. The arguments are those of new_session.
become() {
  find_program "$2"
  case $1 in */setsid) with_default_signals "$@" ;; esac
  new_session "$@"
}

# Sets $uptime to whole seconds, on Linux.
read_uptime() {
  IFS=. read -r uptime _ </proc/uptime
} 2>/dev/null

# pkill reads about every process of the machine, which costs more than all the rest of a short run. Process ids do not
# come round again in two seconds, so any group that such a run has made has an id between the command's and a new one.
has_surely_no_other_group() {
  read_uptime && [ "$((uptime - began))" -le 1 ] || return 1
  : &
  id=$!
  wait "$id"
  [ "$id" -gt "$leader" ] && [ "$((id - leader))" -le 200 ] || return 1
  while [ "$((id -= 1))" -gt "$leader" ]; do
    kill -0 "-$id" || continue
    read -r stat <"/proc/$id/stat" || return 1
    # shellcheck disable=SC2086
    set -- ${stat##*) }
    [ "${4:-$leader}" != "$leader" ] || return 1 # The session is the fourth field after the name.
  done 2>/dev/null
}

# Some programs, such as timeout, make a group of their own. pkill reaches those too, where it knows sessions.
is_alive() {
  kill -0 "-$leader" || { ! has_surely_no_other_group && pkill -0 -s "$leader"; }
} 2>/dev/null

survives_a_kill() {
  kill -KILL "-$leader" 2>/dev/null
  pkill -KILL -s "$leader" 2>/dev/null
  is_alive
}

end_processes() {
  # A command that has only just been started may have no group yet.
  { pkill -TERM -s "$leader" || kill -TERM "-$leader" || kill -TERM "$leader"; } 2>/dev/null
  # The kill is repeated, since pkill misses a process that is forked while it looks.
  wait_while is_alive "$grace" || wait_while survives_a_kill 10
}

end_leftovers() {
  # A filter such as tee gets a second to write what it holds.
  wait_while is_alive 10 && return
  echo "jobworker: the command left processes behind, which are being ended" >&2
  end_processes
}

# Reads the control FIFO until a cancel comes. It also ends if the runner is killed, and the command must not go on then.
listen() {
  while read -r line <&7; do
    if [ "$line" = stop ]; then
      true >"$run/stopping"
      break
    fi
  done
  end_processes
}

supervise() {
  read_uptime
  began=$uptime
  LC_ALL=C cat <"$run/output" 7<&- 8>&- &
  copier=$!
  exec 5>"$run/output"
  (
    exec >&5 2>&5 5>&- 8>&-
    enter_and_launch
  ) &
  leader=$!
  exec 5>&-
  { exec 8>&- && listen; } &
  listener=$!
  wait "$leader" 2>/dev/null
  ending=$?

  # A program may exit with 0 when it is told to stop, with its work half done.
  if [ -e "$run/stopping" ]; then
    wait "$listener"
    ending=stopped
  else
    kill -KILL "$listener" # It ignores SIGTERM if the login does.
    wait "$listener" 2>/dev/null
    end_leftovers
  fi
  note_ending "$ending"
  outputs=
  [ ! -e "$run/outputs.json" ] || outputs=outputs
  for watcher in "$run"/../watchers/*; do
    [ ! -p "$watcher" ] || tell "$watcher" "${run##*/} $ending $outputs" || rm -f "$watcher"
  done
}

# The FIFO is held before the claim is made, so a run that has started is never taken for lost.
exec 8<>"$run/control" 7<"$run/control"
claim_run
supervise

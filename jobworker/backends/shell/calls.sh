# shellcheck shell=sh disable=SC2154
# Each function here is a call, or a part of one. A shell reads this file once, and makes each call in a subshell. It is
# given $directory, and as $expected the identity that it must have, if that is known.
# A poll starts no program, so one call can ask about thousands of runs.
# launch.sh and runner.sh say what a run's directory holds.

# Exit statuses, which directory.py knows too.
ANOTHER_DIRECTORY=3 NOTHING_DONE=4 NO_SUCH_RUN=5

# Found here once, and not by each runner.
has_gnu_env=yes
/usr/bin/env --default-signal >/dev/null 2>&1 || has_gnu_env=

check_identity() {
  identity=
  { read -r identity <"$directory/identity"; } 2>/dev/null
  [ -z "$expected" ] || [ "$identity" = "$expected" ] || exit "$ANOTHER_DIRECTORY"
}

# Sets $machine to this boot's id and the host's name.
name_machine() {
  if [ -r /proc/sys/kernel/random/boot_id ]; then
    read -r boot </proc/sys/kernel/random/boot_id
    read -r host </proc/sys/kernel/hostname || host=$(uname -n)
  else
    boot=$(sysctl -n kern.bootsessionuuid 2>/dev/null) host=$(uname -n)
  fi
  machine="${boot:-unknown} $host"
}

has_ended() {
  { read -r ending <"$directory/$1/ending"; } 2>/dev/null
}

# Sets $state to a run's ending, or to missing, running, lost or elsewhere.
read_state() {
  if [ ! -e "$directory/$1/started" ]; then
    state=missing
  elif has_ended "$1"; then
    state=$ending
  elif tell "$directory/$1/control" ""; then
    state=running
  elif has_ended "$1"; then # just now
    state=$ending
  else
    # On a shared disk, a FIFO has its readers only for the machine that they run on.
    name_machine
    read -r its_boot its_host <"$directory/$1/started"
    state=elsewhere
    case $machine in "$its_boot "* | *" $its_host") state=lost ;; esac
    [ -n "$its_boot" ] || state=lost
  fi
}

# Makes the directory if there is none, with this identity, and prints the one that it has.
identify() {
  if [ ! -e "$directory/identity" ]; then
    umask 077
    # Logs may hold secrets, so git must not see them. A folder that was there already is not ours to hide.
    [ -d "$directory" ] || { mkdir -p "$directory" && echo '*' >"$directory/.gitignore"; }
    echo "$1" >"$directory/identity.$1" || exit "$NOTHING_DONE"
    ln "$directory/identity.$1" "$directory/identity" # Of two at once, one fails.
    rm "$directory/identity.$1"
  fi
  cat "$directory/identity" || exit "$NOTHING_DONE"
}

# Sets $assignments to words for eval, one NAME=VALUE for each variable named in $1 that is set.
refer_to() {
  assignments=
  for name in $1; do
    assignments="$assignments \${$name+\"$name=\$$name\"}"
  done
}

# Starts a run's runner, which is the text $2, and returns once the run has been started by it or by an earlier one.
# Of this shell's variables, it gets only those in $inherited_names.
create() {
  run=$directory/$1 runner=$2
  refer_to "$inherited_names"
  eval "set -- $assignments"
  export LC_ALL=C # To load a locale is a third of what a small program costs.
  # shellcheck disable=SC2174
  mkdir -p -m 700 "$run" || exit "$NOTHING_DONE"
  mkfifo "$run/output" "$run/control" || [ -p "$run/control" ] || exit "$NOTHING_DONE"
  name_machine
  set -- env -i "$@" sh -s -- "$run" "$machine" "$base" "$has_gnu_env"
  # The runner comes on standard input, since it holds secrets. This waits until it has let go of its output.
  problem=$(printf '%s' "$runner" | new_session "$session_maker" "$@" 2>&1 &)
  if [ ! -e "$run/started" ]; then
    printf '%s\n' "$problem" >&2
    exit "$NOTHING_DONE"
  fi
}

# Prints a line for each run: its id, its state, and "outputs" if it has made that file.
states() {
  for id; do
    read_state "$id"
    outputs=
    [ ! -e "$directory/$id/outputs.json" ] || outputs=outputs
    echo "$id $state $outputs"
  done
}

# Prints a run's line, and if it has exited with 0, the first $2 bytes of its outputs.
status() {
  states "$1"
  file=$directory/$1/outputs.json
  if [ "$state" = 0 ] && [ -f "$file" ] && [ -r "$file" ]; then
    head -c "$2" "$file"
  fi
}

stop() {
  tell "$directory/$1/control" stop
  states "$1"
}

# Prints a run's line, and $3 bytes of its log from the place $2, which is as for tail.
log() {
  states "$1"
  [ "$state" != missing ] || exit "$NO_SUCH_RUN"
  [ ! -f "$directory/$1/log" ] || tail -c "$2" "$directory/$1/log" | head -c "$3"
}

remove() {
  states "$1"
  case $state in running | elsewhere) ;; *) rm -rf "${directory:?}/$1" ;; esac
}

# Prints the line of each run that ends, until the caller closes this shell's input.
# Connections may share a directory, so each watcher has a FIFO of its own, named $1. A runner removes one that has
# no reader, so it is hidden until it has one.
watch() {
  watchers=$directory/watchers
  [ -d "$watchers" ] || mkdir -m 700 "$watchers" || [ -d "$watchers" ] || exit
  mkfifo "$watchers/.$1" && exec 3<>"$watchers/.$1" && mv "$watchers/.$1" "$watchers/$1" || exit
  echo watching
  cat <&3 &
  read -r _
  kill "$!"
}

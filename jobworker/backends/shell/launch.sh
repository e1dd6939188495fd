# shellcheck shell=sh disable=SC2154
# What the runners of the shell and slurm kinds both need. They are given the run's directory as $run, $machine, $cwd,
# and the function `launch`, which calls their own `become`.
#
# In the run's directory:
#   started   holds $machine. Whoever creates it is the only one to run the command.
#   output    a FIFO from the command to its log. Given the file itself, `echo >/dev/stderr` would empty it.
#   ending    the exit status, a signal's name or "stopped".

claim_run() {
  set -C
  { echo "$machine" >"$run/started"; } 2>/dev/null || exit
  set +C
  exec </dev/null >>"$run/log" 2>&1
}

# Ends a launch that cannot go on, with the reason in the log.
refuse() {
  printf '%s\n' "$2" >&2
  exit "$1"
}

enter_and_launch() {
  cd "$cwd" 2>/dev/null || refuse 126 "cannot enter the cwd '$cwd'. Create that folder, or correct cwd"
  launch
}

find_program() {
  command -v -- "$1" >/dev/null || case $1 in
    *[\ =]*) refuse 127 "cannot find the program '$1'. No shell reads a command: give each word apart, or use sh -c" ;;
    *) refuse 127 "cannot find the program '$1'. Install it, or give its path" ;;
  esac
}

is_copying() {
  kill -0 "$copier" 2>/dev/null
}

# Repeats the test $1 while it holds, and fails if it still does after $2 tenths of a second.
wait_while() {
  tenths=$2
  while "$1"; do
    [ "$((tenths -= 1))" -ge 0 ] || return 1
    sleep 0.1
  done
}

# Writes the ending $1, once the process $copier has completed the log.
note_ending() {
  ending=$1
  [ "$ending" = stopped ] || [ "$ending" -le 128 ] || [ "$ending" -gt 159 ] || ending=SIG$(kill -l "$ending")
  for pause in 0.001 0.005 0.02; do # It mostly needs only a moment on a core.
    ! is_copying || sleep "$pause"
  done
  wait_while is_copying 20 # A daemon may keep it copying for good.
  echo "$ending" >"$run/ending"
}

# shellcheck shell=sh disable=SC2034,SC2154
# The calls that Slurm adds to the shell kind's, which come first. A run's directory also holds:
#   batch     the script that Slurm is given. A job is known as a run's by this path, since ids may start again from 1,
#             and a name may be changed.
#   runner    what that script runs. It holds the secrets, so it goes as soon as the run starts or is over.
#   job       Slurm's id. Whoever creates it has made the run. Any other job of this directory is a stray, and stays held.
#   accrued   the job's AccrueTime under our hold.
#   released  says that our hold has been lifted, so any hold from then on is a person's.
#   slurm.err what Slurm itself said on the node, such as why it stopped the run.

# Slurm's commands get few variables. sbatch would hand the others to the run, and store them. Some would also overrule
# #SBATCH, or hide jobs from squeue.
slurm() {
  if ! command -v "$1" >/dev/null; then
    echo "cannot find Slurm's $1. It must be on the PATH of the worker, or of the sh that via starts" >&2
    return 1
  fi
  refer_to "$inherited_names SLURM_CONF SLURM_CONF_SERVER"
  eval "env -i $assignments \"\$@\""
}

# Prints the user and the cluster, which together say which jobs squeue shows.
whose_queue() {
  config=$(slurm scontrol show config) || exit 1
  printf '%s@' "$(id -un)"
  printf '%s\n' "$config" | sed -n 's/^ClusterName *= *//p'
}

list_jobs() {
  slurm squeue --me --all --states=all --noheader --Format='JobArrayID:|,State:|,RestartCnt:|,Reason:|,Command:' "$@"
}

# With an id as $1, it spares the controller the whole list. That fails for a forgotten job, as it does in an outage.
read_queue() {
  { [ -n "$1" ] && queue=$(list_jobs --jobs="$1" 2>/dev/null); } || queue=$(list_jobs) || exit 1
}

# Prints the lines of the queue that have any line of $1 in them.
queued() {
  printf '%s\n' "$queue" | grep -F -e "$1"
}

ids_of() {
  queued "/$1/batch" | cut -d '|' -f 1
}

# A FIFO says nothing across nodes, so whether a run is alive is for Slurm to say. This is only how far it has come.
read_state() {
  # To list a directory makes NFS forget that a file was missing from it a moment ago.
  : "$directory/$1"/*
  if [ ! -e "$directory/$1/batch" ]; then
    state=missing
  elif has_ended "$1"; then
    state=$ending
  elif [ -e "$directory/$1/started" ]; then
    state=running
  elif [ -e "$directory/$1/released" ]; then
    state=released
  else
    state=held
  fi
}

# Makes a held job with the batch script $2 and the runner $3, unless the run has one. Prints its id, or why sbatch made none.
create() {
  run=$directory/$1 id=
  if [ ! -e "$run/job" ]; then
    [ ! -d "$run" ] || find_job "$1"
    [ -n "$id" ] || submit "$@"
    echo "$id" >"$run/job.$$" || exit 1
    ln "$run/job.$$" "$run/job" # Of two at once, one fails.
    rm "$run/job.$$"
  fi
  read -r first <"$run/job" && echo "job $first"
}

find_job() {
  read_queue
  id=$(ids_of "$1" | head -n 1)
}

# Prints the id that `create` would, and makes no job.
id_of() {
  cat "$directory/$1/job" 2>/dev/null || { find_job "$1" && echo "$id"; }
}

submit() {
  # shellcheck disable=SC2174
  mkdir -p -m 700 "$run" && put "$2" batch && put "$3" runner || exit "$NOTHING_DONE"
  cd "$cwd" 2>/dev/null || cd "$run" || exit "$NOTHING_DONE" # For $SLURM_SUBMIT_DIR. The runner reports a wrong one.
  pattern=$(printf '%s' "$run" | sed 's/%/%%/g')
  said=$(slurm sbatch --parsable --hold --no-requeue --open-mode=append --output="$pattern/log" \
    --error="$pattern/slurm.err" "$run/batch" "$run" "$base" 2>&1) &&
    id=$(printf '%s\n' "$said" | sed -n 's/^\([0-9][0-9]*\)\(;.*\)\{0,1\}$/\1/p' | tail -n 1)
  # After "Socket timed out", the job has often been made.
  [ -n "$id" ] || find_job "$1"
  if [ -z "$id" ]; then
    [ -e "$run/job" ] || rm -rf "$run"
    printf 'no job: %s\n' "$said"
    exit
  fi
}

put() {
  printf '%s' "$1" >"$run/$2.$$" && mv "$run/$2.$$" "$run/$2"
}

# Lifts our hold from the job $2, once.
release() {
  run=$directory/$1
  [ ! -e "$run/released" ] || return 0
  job=$(slurm squeue --jobs="$2" --states=all --noheader --Format='AccrueTime:|,Reason:|,Command:') || exit 1
  [ -e "$run/accrued" ] || put "${job%%|*}" accrued || exit 1
  # A new AccrueTime shows that an earlier call has released the job. EligibleTime would not do: a hold clears it.
  case $job in
    *"|JobHeldAdmin|"*) ;;
    "$(cat "$run/accrued")|"*"/$1/batch"*) slurm scontrol release "$2" || fail_release "$2" ;;
  esac
  true >"$run/released"
}

# Perhaps only the answer was lost. The time to look is now, before a person holds the job: some get no AccrueTime.
fail_release() {
  priority=$(slurm squeue --jobs="$1" --states=all --noheader --Format=PriorityLong: 2>/dev/null)
  case $priority in
    [1-9]*) true >"$run/released" ;;
  esac
  exit 1
}

# Prints the jobs of the runs after $1, which is for read_queue, and then each run's line and what Slurm noted on its
# node. In this order, a job that Slurm says has ended has written all that it will.
survey() {
  read_queue "$1"
  shift
  queued "$(printf '/%s/batch\n' "$@")"
  for mark; do
    restarts='' note=''
    { read -r restarts <"$directory/$mark/started"; } 2>/dev/null
    [ ! -s "$directory/$mark/slurm.err" ] || read_note <"$directory/$mark/slurm.err"
    echo "note|$mark|$restarts|$note"
    states "$mark"
  done
}

read_note() {
  while [ -z "$note" ] && read -r line; do
    case $line in
      *"DUE TO TIME LIMIT"*) note=TIMEOUT ;;
      *"DUE TO PREEMPTION"*) note=PREEMPTED ;;
      *"DUE TO NODE FAILURE"*) note=NODE_FAIL ;;
      *"DUE TO JOB REQUEUE"*) note=REQUEUED ;;
      *"CANCELLED AT"*) note=CANCELLED ;;
      *oom[-_]"kill event"*) note=OUT_OF_MEMORY ;;
    esac
  done
}

# Prints the job with the id $1, whoever made it.
look_up() {
  read_queue "$1"
  queued "$1|" | grep "^$1|" || true
}

stop() {
  read_queue
  tidy "$(ids_of "$1")"
}

# Cancels the jobs whose ids are in $1. The runs that follow are over, though they left no ending.
tidy() {
  # shellcheck disable=SC2086
  [ -z "$1" ] || slurm scancel $1 || exit 1
  shift
  set -C
  for mark; do
    rm -f "$directory/$mark/runner"
    [ ! -e "$directory/$mark/started" ] || (echo lost >"$directory/$mark/ending") 2>/dev/null || true
  done
}

remove() {
  rm -rf "${directory:?}/$1"
}

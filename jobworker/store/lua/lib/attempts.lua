-- How an attempt is stopped and ends.

-- These describe one attempt. They stay on an ended job, and are cleared when it is queued again.
local ATTEMPT_FIELDS = {
  'endpoint', 'submitted_at', 'remote_id', 'remote_state', 'url', 'handle', 'memo', 'resent', 'settle',
  'stop', 'stop_at', 'stop_error', 'started_at', 'ended_at', 'repair_of', 'must_repair', 'not_repaired',
  'never_ready', 'stale', 'not_yet', 'stop_by', 'keep_run_until',
}

-- These describe one stage of an attempt: getting its run, or following it.
M.WORKING_FIELDS = {
  'lease', 'unknown', 'settled_at', 'setbacks', 'misses', 'missing_since', 'stalled', 'held', 'stop_problem',
  'denied_at', 'damaged', 'remote_message', 'stop_accepted', 'run_ended',
}

-- Why a job is stopped, how it then ends, and whether it may use a retry. A higher rank replaces a lower one.
M.STOPS = {
  expired = {rank = 0, state = 'timed_out', error = 'no slice could be run within its wait'},
  preempted = {rank = 1, state = 'cancelled', error = 'the scheduler preempted the run', retry = true},
  remote = {rank = 2, state = 'failed', retry = true},
  run_timeout = {rank = 2, state = 'timed_out', error = 'the run took longer than run_timeout', retry = true},
  upstream = {rank = 3, state = 'cancelled', error = 'a job upstream of it was retried'},
  refused = {rank = 4, state = 'failed'},
  scheduler = {rank = 4, state = 'failed'},
  deadline = {rank = 4, state = 'timed_out', error = 'the job passed its deadline'},
  cancel = {rank = 5, state = 'cancelled', error = 'the job was cancelled'},
}

function M.clear(job, fields)
  for _, field in ipairs(fields) do
    if job[field] ~= nil then -- Lua would first make room for a field that is not there.
      job[field] = nil
    end
  end
end

-- Keeps a copy of the attempt that ended in `state`, and makes room for the next.
local function archive_attempt(job, state)
  if job.attempt > call('LLEN', key.attempts .. job.id) + (job.dropped_pokes or 0) then
    local present = job.state
    job.state, job.ended_at = state, job.ended_at or now
    call('RPUSH', key.attempts .. job.id, cjson.encode(job))
    job.state = present
  end
  M.clear(job, ATTEMPT_FIELDS)
end

-- What follows an attempt that has ended: 'poke', 'next slice', 'preempted', 'upstream' or 'retry'. Nil ends the job.
local function sequel_of(job, has_retries)
  if job.not_yet then
    return 'poke'
  elseif job.error_kind == 'upstream' and job.state ~= 'queued' then
    return 'upstream'
  elseif is_past(job.deadline_at) then
    return nil
  elseif job.error_kind == 'expired' and job.slices[job.slice + 2] then
    return 'next slice'
  elseif job.error_kind == 'preempted' and not job.attached then
    return 'preempted'
  elseif has_retries and (not job.stop or M.STOPS[job.stop].retry) then
    return 'retry'
  end
end

-- An attempt that is now never going to be submitted may have been, before a restore.
local function check_for_forgotten_runs(job, sequel, has_retries)
  local unsent
  if job.state == 'submitting' and job.error_kind == job.stop then
    unsent = job.attempt
  elseif job.state == 'queued' or (has_retries and not sequel) then
    unsent = job.attempt + 1
  end
  if unsent and not (job.never_ready or job.fans_out or job.only_asks) and lib.cancel_requests.spans_a_gap(job) then
    local present = job.slice or 0
    for slice = present, sequel and present or #lib.records.slices_of(job) - 1 do
      lib.cancel_requests.look_for_forgotten_run(job, unsent, slice)
    end
  end
end

local function end_job(job, state, note)
  job.ended_at = now
  lib.waiters.note_completed_task(job, state)
  lib.jobs.change(job, state, note or job.error_kind)
  lib.jobs.clear_timer(job)
  lib.late.stop_late_timer(job)
  call('ZADD', key.ended, digits(now), job.id)
  lib.waiters.wake_waiters(job)
end

-- Whether an ending of this kind leaves the run's fate unknown.
M.GIVEN_UP = {lost = true, abandoned = true}

-- Ends the present attempt in `state`. The job ends with it, or is queued again.
function M.end_attempt(job, state, error_kind, problem, may_retry, error_code)
  if job.stale then
    lib.clean_ups.let_held_jobs_go(job)
  end
  local stopped_for
  if job.stale and not M.GIVEN_UP[error_kind] then -- Even a success counts as stopped, since its input was old.
    call('DEL', key.outputs .. job.id)
    stopped_for = job.stop
  elseif job.poke_interval and lib.sensors.says_not_yet(state, error_kind) then
    job.last_poke = string.match(problem or state, '[^\n]*')
    stopped_for = job.stop and not M.STOPS[job.stop].retry and job.stop or is_past(job.deadline_at) and 'deadline'
    job.not_yet = not stopped_for or nil
  end
  if stopped_for then
    local stop = M.STOPS[stopped_for]
    state, error_kind, problem = stop.state, stopped_for, job.stop == stopped_for and job.stop_error or stop.error
    may_retry, error_code = false, nil
  end
  if error_kind == 'deadline' and job.last_poke then
    problem = problem .. '. Its last poke said: ' .. job.last_poke
  end
  if job.started_at and not (job.not_yet or job.fans_out) then
    lib.durations.note_duration('poll:' .. job.connection, state, job.started_at)
  end
  lib.jobs.withdraw(job)
  M.clear(job, M.WORKING_FIELDS)
  job.error_kind, job.error, job.error_code = error_kind, problem, error_code
  lib.scheduler.free_assigned_slot(job)
  lib.admission.leave_limits(job)
  arm_later('submit:' .. job.connection) -- Its slot is free.
  lib.cancel_requests.settle_cancel_requests(job)

  local has_retries = may_retry and (job.retried or 0) < (job.retries or 0)
  local sequel = sequel_of(job, has_retries)
  check_for_forgotten_runs(job, sequel, has_retries or (job.poke_interval and stopped_for))
  if not sequel then
    end_job(job, state)
  elseif sequel == 'poke' then
    lib.sensors.drop_last_poke(job)
    archive_attempt(job, state)
    job.error, job.error_kind, job.error_code = nil, nil, nil
    lib.slices.enqueue(job, job.poke_interval, 'not yet: ' .. job.last_poke)
  elseif sequel == 'retry' then
    job.retried = (job.retried or 0) + 1
    local run = job.repair and lib.retries.run_to_repair(job) or nil
    archive_attempt(job, state)
    job.repair_of = run
    local note = 'retry ' .. digits(job.retried) .. ' of ' .. digits(job.retries)
    lib.slices.enqueue(job, lib.retries.delay_past_cancels(job, lib.retries.retry_delay_of(job)), note, run
      and job.slice)
  else
    local next_slice = sequel == 'next slice' and job.slice + 1 or nil
    archive_attempt(job, state)
    job.error, job.error_kind = nil, nil
    lib.slices.enqueue(job, 0, next_slice and 'slice ' .. digits(next_slice) or sequel, next_slice)
  end
end

-- Ends a queued job well.
function M.succeed_without_run(job, note)
  lib.jobs.withdraw(job)
  lib.admission.leave_limits(job)
  job.error, job.error_kind, job.error_code = nil, nil, nil
  check_for_forgotten_runs(job)
  end_job(job, 'succeeded', note)
end

-- Ends a job that was asked to stop, once it has no live run.
function M.end_stopped(job)
  local stop = M.STOPS[job.stop]
  M.end_attempt(job, stop.state, job.stop, job.stop_error
    or stop.error, stop.retry and lib.retries.is_worth_retrying(job))
end

-- Takes a job from the turn that is polling it, whose commit might not read the record again.
function M.recall_poll(job)
  local recalled = false
  for _, lease in ipairs(call('SMEMBERS', key.turns .. 'poll:' .. job.connection)) do
    recalled = lib.leases.unclaim(lease, job.id) or recalled
  end
  return recalled
end

-- Asks the job to stop, for one of the reasons in STOPS. A job that cannot have a run ends at once.
function M.request_stop(job, why, problem)
  if lib.ENDED[job.state] or (job.stop and M.STOPS[job.stop].rank >= M.STOPS[why].rank) then
    return
  end
  local holdup = job.stalled or job.remote_message or job.question and 'nobody answered its question'
  if holdup and (why == 'deadline' or why == 'run_timeout') then -- Stopping the run wipes out this cause.
    problem = M.STOPS[why].error .. ', while held up: ' .. holdup
  end
  job.stop, job.stop_at, job.stop_error = why, now, problem
  if args.asked then
    job.stop_by = args.asked.by
    lib.audit.note(job)
  end
  if lib.HAS_RUN[job.state] then
    lib.cancel_requests.stop_run(job)
  elseif job.fans_out and lib.items.are_active(job.id) then
    lib.fan_outs.note(job.id, lib.notes.URGENT)
  elseif not job.unknown and not job.lease then
    return M.end_stopped(job)
  else
    lib.lanes.hasten('submit:' .. job.connection, job.id, now) -- Only the submit lane can tell whether it has a run.
  end
  lib.records.save(job)
end

-- `problem` is given where the caller knows that the service cannot stop a run.
function M.cancel(job, problem)
  if lib.HAS_RUN[job.state] then
    job.stop_problem = problem or job.stop_problem
  end
  M.request_stop(job, 'cancel')
end

-- Gives the job its retries, its deadline and its warn_after as new. The caller sets its timer and saves it.
function M.renew_allowances(job)
  job.retried, job.last_poke, job.deadline_at = nil, nil, job.deadline and now + job.deadline
  lib.late.start_late_timer(job)
end

-- The caller queues the job next.
function M.take_back_ending(job)
  call('ZREM', key.ended, job.id)
  call('DEL', key.outputs .. job.id)
  if job.error_kind == 'skipped' then
    call('ZREM', lib.records.index_of(job), job.id) -- It has an index of its own, by its error_kind.
  end
  archive_attempt(job, job.state)
  job.reopened_at = now
  job.error, job.error_kind, job.error_code, job.open_lookups = nil, nil, nil, nil
  job.decided, job.asked = nil, job.items and job.asked -- A step that keeps its list keeps its approval of it.
end

-- Queues an ended job again. `run` is one to repair.
function M.reopen(job, note, delay, slice, run)
  M.take_back_ending(job)
  job.repair_of, job.must_repair = run, run and true
  M.renew_allowances(job)
  lib.slices.enqueue(job, lib.retries.delay_past_cancels(job, delay), note, slice)
end

-- With a `generation`, what came after the job runs again too.
function M.retry_by_hand(job, generation, ...)
  if generation then
    lib.clean_ups.note_retry(generation)
    lib.upstream.set_generation(job, generation)
  end
  if job.fans_out then
    lib.fan_outs.note_retry(job)
  end
  M.reopen(job, 'retry on request', ...)
end

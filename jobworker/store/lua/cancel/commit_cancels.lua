-- Stores how cancel requests went.
local lane, _, connection = lib.leases.lane_of(args.lease)
lib.breaker.note_calls(args.lease, args.calls)

local IGNORED = 'the service takes each cancel, but the run goes on'

-- Why no further cancel call is going to end the run, if that is so. Calls that fail are the breaker's to tell of.
local function why_unstoppable(job, outcome)
  if outcome.problem then
    return not outcome.again_in and outcome.problem or nil
  end
  local has_lasted = args.calls and now - job.stop_at >= args.calls.longest * lib.failed_calls.OWN_BACKOFF_FACTOR
  return (has_lasted or job.stop_problem == IGNORED) and IGNORED or nil
end

-- Returns false if the run has ended meanwhile, so that the request is not to be repeated.
local function note_stop(id, attempt, outcome)
  local job = lib.records.load(id)
  if not (job and lib.cancel_requests.is_following(job, attempt)) then
    return false
  end
  local unstoppable, known = why_unstoppable(job, outcome), job.stop_problem
  job.stop_problem = outcome.problem or unstoppable
  if outcome.problem then
    lib.cancel_requests.doubt_cancel_call(job)
  else
    job.stop_accepted = true
  end
  lib.records.save(job)
  if unstoppable and unstoppable ~= known then
    lib.stuck.tell_of_stuck_job(job, unstoppable)
  end
  if not outcome.problem then
    -- The run is about to end, so its next poll comes soon.
    local polls, soon = 'poll:' .. connection, now + args.first_poll
    if lib.attempts.recall_poll(job) then
      lib.lanes.schedule(polls, id, soon)
    end
    lib.lanes.hasten(polls, id, soon)
  end
  return true
end

local function note_stray(id, remote_id, outcome)
  local stray, job = parse(call('HGET', key.strays .. id, remote_id)), lib.records.load(id)
  if stray then
    -- An event of an ended job would read as a second ending.
    if outcome.problem and not stray.problem and not outcome.again_in and job and not lib.ENDED[job.state] then
      lib.stuck.tell_of_stuck_job(job, 'it has a second run, ' .. remote_id .. ': ' .. outcome.problem,
        'Stop that run by hand.')
    end
    stray.problem, stray.cancelled = outcome.problem, not outcome.problem
    call('HSET', key.strays .. id, remote_id, cjson.encode(stray))
  end
end

-- Notes the lookup of a forgotten run, and returns the runs that are strays. A job that goes on at this
-- connection adopts its run instead.
local function note_lookup(id, attempt, slice, outcome)
  local job, strays = lib.records.load(id), {}
  if not job then
    return outcome.runs
  end
  if job.open_lookups and not (outcome.problem or outcome.unanswered) then
    job.open_lookups = job.open_lookups > 1 and job.open_lookups - 1 or nil
  end
  if outcome.unanswered and job.error then
    job.error = job.error .. '. ' .. outcome.unanswered
  end
  local adopts = not lib.ENDED[job.state] and job.connection == connection and job.attempt <= attempt
  for _, run in ipairs(outcome.runs or {}) do
    if not (adopts or lib.cancel_requests.is_own_run(job, attempt, run)) then
      strays[#strays + 1] = run
    end
  end
  if strays[1] and ((job.retries or 0) > 0 or job.poke_interval) and lib.records.slices_of(job)[slice + 1] then
    -- The run may have failed, and been followed by a retry.
    lib.cancel_requests.look_for_forgotten_run(job, attempt + 1, slice)
  end
  lib.records.save(job)
  return strays
end

local function commit(outcome, kind, id, attempt, endpoint, remote_id, _, _, slice)
  local strays, again = outcome.runs, outcome.again_in ~= nil
  if kind == 'stop' then
    again = note_stop(id, attempt, outcome) and again
  elseif kind == 'stray' then
    note_stray(id, remote_id, outcome)
  elseif kind == 'look' and endpoint == '' then
    strays = note_lookup(id, attempt, slice, outcome)
  end
  for _, run in ipairs(strays or {}) do
    lib.cancel_requests.add_stray(connection, id, attempt, run)
  end
  if not (again and outcome.problem) then
    lib.lanes.forget_failures(lane, outcome.request)
  end
  if again then
    call('ZREM', key.due .. lane, outcome.request) -- A second reason to stop may have asked for it during the call.
    lib.lanes.schedule(lane, outcome.request, now + outcome.again_in)
  end
end

for _, outcome in ipairs(args.outcomes) do
  if lib.leases.unclaim(args.lease, outcome.request) then
    local fields = cjson.decode(outcome.request)
    lib.records.for_job(fields[2], commit, outcome, unpack(fields))
  end
end

-- Stores how the submits went.
local lane, _, connection = lib.leases.lane_of(args.lease)
lib.breaker.note_calls(args.lease, args.calls)

local function adopt(job, run, note)
  lib.jobs.withdraw(job)
  lib.attempts.clear(job, lib.attempts.WORKING_FIELDS)
  job.endpoint, job.remote_id, job.url, job.handle = run.endpoint, run.remote_id, run.url, run.handle
  lib.submits.follow_run(job, args.first_poll, note)
end

-- A run exists whether or not the lease still holds, so an acceptance is never dropped.
local function accept(job, outcome)
  if not job and outcome.schedule and lib.firings.dropped_for(outcome.schedule, outcome.scheduled_at) == 0 then
    return -- Redis has forgotten the firing. The time fires again, and its job finds this run.
  end
  if job and job.state == 'queued' and job.attempt + 1 == outcome.attempt then
    lib.jobs.withdraw(job) -- Redis has forgotten the claim.
    lib.submits.begin_attempt(job)
  end
  if job and job.state == 'submitting' and job.attempt == outcome.attempt then
    adopt(job, outcome.runs[1], outcome.note)
  end
  for _, run in ipairs(outcome.runs) do
    if not (job and lib.cancel_requests.is_own_run(job, outcome.attempt, run)) then
      lib.cancel_requests.add_stray(connection, outcome.id, outcome.attempt, run)
    end
  end
end

-- A first refusal of permission ends no job: other specs may be about to show that it concerns them all.
local function is_denied_alone(job, outcome)
  return outcome.denied and job.denied_at and not job.stop
    and not lib.failed_calls.is_denied_to_all(lane, job.denied_at)
end

local function postpone(job, outcome)
  if not outcome.unknown then
    job.unknown, job.submitted_at, job.memo = nil, nil, job.resent and job.memo
    if outcome.error then
      lib.admission.leave_limits(job)
    end
  end
  job.settled_at = outcome.settled_at or job.settled_at
  job.denied_at = outcome.denied and (job.denied_at or now) or nil
  job.stalled, job.setbacks = outcome.error, (job.setbacks or 0) + 1
  lib.submits.postpone_submit(job, outcome.wait)
end

local function do_without_repair(job, why)
  if job.must_repair and not job.stop then
    return lib.attempts.end_attempt(job, 'failed', 'refused', 'the run cannot be repaired: ' .. why)
  end
  lib.retries.give_up_repair(job, why)
  lib.submits.postpone_submit(job, 0)
end

local function commit(outcome)
  local job = lib.records.load(outcome.id)
  -- The same turn may have claimed the job's next attempt since, and that claim must stand.
  local present = job and job.attempt == outcome.attempt
  local claimed = present and job.lease == args.lease and lib.leases.unclaim(args.lease, outcome.id)
  if outcome.type == 'accepted' then
    accept(job, outcome)
  elseif claimed and outcome.type == 'unrepairable' then
    do_without_repair(job, outcome.error)
  elseif claimed and (outcome.type == 'refused' or is_denied_alone(job, outcome)) then
    lib.attempts.end_attempt(job, 'failed', 'refused', outcome.error)
  elseif claimed then
    postpone(job, outcome)
  end
end

for _, outcome in ipairs(args.outcomes) do
  lib.records.for_job(outcome.id, commit, outcome)
end

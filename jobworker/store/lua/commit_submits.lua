-- Stores how submit steps went.
-- In:  lease; health; first_poll; outcomes, each with id and attempt, and one of:
--      accepted (runs: the attempt's own, then strays), refused (error),
--      postponed (error, wait, unknown: whether a run may exist).
local lane, _, connection = lane_of(args.lease)
note_health(lane, args.health)

local function adopt(job, run)
  withdraw(job)
  clear(job, WORKING_FIELDS)
  job.endpoint, job.remote_id, job.url, job.handle = run.endpoint, run.remote_id, run.url, run.handle
  follow_run(job, args.first_poll)
end

local function own_run(job, attempt)
  local filed = decode(call('LINDEX', key.attempts .. job.id, attempt - 1))
  return (filed or job).remote_id
end

-- A run exists whether or not the lease still holds, so an acceptance is never dropped.
local function accept(job, outcome)
  if job and job.state == 'queued' and job.attempt + 1 == outcome.attempt then
    withdraw(job) -- Redis forgot the claim
    begin_attempt(job)
  end
  if job and job.state == 'submitting' and job.attempt == outcome.attempt then
    adopt(job, outcome.runs[1])
  end
  for _, run in ipairs(outcome.runs) do
    if not job or run.remote_id ~= own_run(job, outcome.attempt) then
      add_stray(connection, outcome.id, outcome.attempt, run)
    end
  end
end

for _, outcome in ipairs(args.outcomes) do
  local job = load(outcome.id)
  -- The same turn may have claimed the job's next attempt since, and that claim must stand.
  local present = job and job.attempt == outcome.attempt
  local claimed = present and job.lease == args.lease and unclaim(args.lease, outcome.id)
  if outcome.type == 'accepted' then
    accept(job, outcome)
  elseif claimed and outcome.type == 'refused' then
    end_attempt(job, 'failed', 'refused', outcome.error)
  elseif claimed then
    if not outcome.unknown then
      job.unknown, job.submitted_at, job.memo = nil, nil, job.resent and job.memo
    end
    job.stalled, job.setbacks = outcome.error, (job.setbacks or 0) + 1
    postpone_submit(job, outcome.wait)
  end
end

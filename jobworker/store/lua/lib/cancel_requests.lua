-- A cancel request is an item of a connection's stop lane. It asks to 'stop' a job's own run, to stop a
-- 'stray', to 'look' an attempt's mark up for strays, to 'release' a run that is no longer followed, or to
-- 'discard' that of a sensor's old poke. It carries all that its call needs, since the job may have moved on
-- by then. The class CancelRequest in cancels.py names its fields.
function M.cancel_request(kind, id, attempt, run)
  return cjson.encode({
    kind, id, attempt, run.endpoint, run.remote_id or '', run.handle or '', run.memo or '', run.slice or 0,
  })
end

-- Whether the request waits, or a turn is serving it.
function M.is_pending(lane, request)
  for _, lease in ipairs(call('SMEMBERS', key.turns .. lane)) do
    if call('SISMEMBER', key.claims .. lease, request) == 1 then
      return true
    end
  end
  return call('ZSCORE', key.due .. lane, request) or call('ZSCORE', key.backoff .. lane, request)
end

function M.stop_run(job)
  lib.lanes.schedule('stop:' .. job.connection, M.cancel_request('stop', job.id, job.attempt, job), now)
end

function M.is_following(job, attempt)
  return job.attempt == attempt and lib.HAS_RUN[job.state]
end

-- When a create call that has had no answer is no longer expected to make a run.
local function creates_settle_at(job)
  return math.max(now, (job.submitted_at or now) + (job.settle or 0))
end

-- This waits while a create call may be on its way: the run that is kept may be what refuses that call.
function M.release_run(job, kind)
  local due = math.max((job.resent or job.unknown) and creates_settle_at(job) or now, job.keep_run_until or 0)
  lib.lanes.schedule('stop:' .. job.connection, M.cancel_request(kind or 'release', job.id, job.attempt, job), due)
end

-- Its release may be waiting to delete it a day later, and those would pile up.
function M.discard_run(poke)
  lib.lanes.unschedule('stop:' .. poke.connection, M.cancel_request('release', poke.id, poke.attempt, poke))
  M.release_run(poke, 'discard')
end

function M.is_own_run(job, attempt, run)
  local archived
  if job.dropped_pokes then
    archived = lib.sensors.find_attempt(job, attempt)
  else
    archived = parse(call('LINDEX', key.attempts .. job.id, attempt - 1))
  end
  return (archived or job).remote_id == run.remote_id
end

function M.add_stray(connection, id, attempt, run)
  local stray = cjson.encode({attempt = attempt, remote_id = run.remote_id, url = run.url, found_at = now})
  if call('EXISTS', key.job .. id) == 1 then
    if call('HSETNX', key.strays .. id, run.remote_id, stray) == 0 then
      return
    end
    call('ZADD', key.with_strays, digits(now), id)
  end
  call('HINCRBY', key.counters, 'strays', 1)
  lib.lanes.schedule('stop:' .. connection, M.cancel_request('stray', id, attempt, run), now)
end

-- A cancel call that has had no answer may yet arrive, and would stop a repair of the same run.
function M.doubt_cancel_call(job)
  job.cancel_settles_at = now + (job.settle or 0)
end

-- Drops the request to stop the job's run, which has ended. If its create call was made twice, the first
-- may have arrived after all, so the mark is looked up once more.
function M.settle_cancel_requests(job)
  local lane = 'stop:' .. job.connection
  if job.stop and job.remote_id then
    local request = M.cancel_request('stop', job.id, job.attempt, job)
    if not (call('ZSCORE', key.due .. lane, request) or call('ZSCORE', key.backoff .. lane, request)) then
      M.doubt_cancel_call(job) -- A worker has claimed it.
    end
    lib.lanes.unschedule(lane, request)
  end
  if job.resent and not job.repair_of then -- A repair carries no mark.
    lib.lanes.schedule(lane, M.cancel_request('look', job.id, job.attempt, job), creates_settle_at(job))
  end
end

-- Redis may have gone back in time, by a restore or a failover, and forgotten a run that it had started.
-- All that shows of it is a gap in the sweeps. Returns whether there was one since the job could start.
function M.spans_a_gap(job)
  local swept, longest, gap_end = unpack(call('HMGET', key.ticks, 'swept', 'longest_gap', 'gap_end'))
  local step = job.item_of and job.attempt == 0 and lib.records.load(job.item_of) -- It may have made the item before.
  local could_start = step and step.created_at or job.ready_at or job.changed_at
  longest = tonumber(longest) or 1000
  local in_a_gap = now - math.max(tonumber(swept) or 0, could_start) > longest
  return in_a_gap or could_start + longest < (tonumber(gap_end) or 0)
end

-- Has the mark of an attempt looked up that, as far as Redis knows, was never submitted. The job counts
-- the lookups that have not been answered, since until then a run may be alive.
function M.look_for_forgotten_run(job, attempt, slice)
  local lane = 'stop:' .. lib.records.slices_of(job)[slice + 1].connection
  local request = M.cancel_request('look', job.id, attempt, {endpoint = '', slice = slice})
  if M.is_pending(lane, request) then
    job.open_lookups = job.open_lookups or 1
  else
    lib.lanes.schedule(lane, request, now)
    job.open_lookups = (job.open_lookups or 0) + 1
  end
end

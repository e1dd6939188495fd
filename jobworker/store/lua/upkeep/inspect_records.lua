-- Checks that each of these jobs is wherever its record says that it should be. A record and its lists are
-- read in one script, so a job that a worker is moving never looks stranded.
-- A repair changes no job's state. It leaves a job as an expired lease would, so a submit whose outcome is
-- unknown is still resolved by its mark, and nothing starts a second run.
local leases = {}
for _, lease in ipairs(call('ZRANGE', key.leases, 0, -1)) do
  local lane = lib.leases.lane_of(lease)
  leases[lane] = leases[lane] or {}
  table.insert(leases[lane], lease)
end

local function has(sorted_set, member)
  return call('ZSCORE', sorted_set, member)
end

local function is_due(lane, item)
  return has(key.due .. lane, item) or has(key.backoff .. lane, item)
end

-- A lease that has expired counts too, since the sweep puts its claims back.
local function is_claimed(lane, item, only_by)
  for _, lease in ipairs(leases[lane] or {}) do
    if lease == (only_by or lease) and call('SISMEMBER', key.claims .. lease, item) == 1 then
      return true
    end
  end
  return false
end

-- A job is in its place outside the queue if an upstream job has yet to end, or a note is to say that it has.
local function waits_with_reason(job)
  return call('SISMEMBER', key.waiting .. job.connection, job.id) == 1
    and (job.question or lib.upstream.verdict_of(job) == lib.upstream.PENDING
      or is_due(lib.decisions.DECISIONS_LANE, job.id)
      or has(key.due .. lib.notes.DEPENDENTS_LANE, 'job:' .. job.id))
end

local function is_waiting(job)
  local submits, polls = 'submit:' .. job.connection, 'poll:' .. job.connection
  if call('HEXISTS', key.lined .. job.connection, job.id) == 1 or has(key.admitted .. job.connection, job.id) then
    return true
  elseif job.state == 'submitting' then
    return is_due(submits, job.id) or (job.lease and is_claimed(submits, job.id, job.lease))
  elseif lib.HAS_RUN[job.state] then
    return is_due(polls, job.id) or is_claimed(polls, job.id)
  elseif job.held_back then
    return call('SISMEMBER', key.waiting .. job.connection, job.id) == 1 and lib.fan_out_flaws.waits_with_reason(job)
  elseif job.waits_for then
    return waits_with_reason(job)
  elseif job.scheduler then
    return call('SISMEMBER', key.parked .. job.scheduler, job.id) == 1
  end
  return has(key.queue .. job.connection, lib.lines.queue_entry(job)) or has(key.delayed .. job.connection, job.id)
end

local function put_back(job)
  if job.state == 'submitting' then
    lib.submits.postpone_submit(job, 0)
  elseif lib.HAS_RUN[job.state] then
    lib.lanes.schedule('poll:' .. job.connection, job.id, now)
  elseif job.held_back then
    lib.fan_out_flaws.put_back(job)
  elseif job.waits_for then
    lib.upstream.begin_waiting(job)
    lib.records.save(job)
  else
    -- As a job whose delay is over, it is admitted by a worker, which knows the schedulers' rules.
    job.scheduler = nil
    lib.records.save(job)
    call('ZADD', key.delayed .. job.connection, digits(job.ready_at or job.changed_at), job.id)
    arm_later('submit:' .. job.connection)
  end
end

-- Calls `action` with each sorted set that is to list the job, and its score there.
local function each_index(job, action)
  action(key.ids, '0')
  action(lib.records.index_of(job), job.order)
  lib.jobs.each_label(job, function(label) action(label, job.order) end)
  if lib.ENDED[job.state] then
    action(key.ended, digits(job.ended_at or job.changed_at))
  end
end

local function is_indexed(job)
  local indexed = call('SISMEMBER', key.connections, job.connection) == 1
  each_index(job, function(index) indexed = indexed and has(index, job.id) end)
  return indexed
end

local function add_to_indexes(job)
  call('SADD', key.connections, job.connection)
  each_index(job, function(index, score) call('ZADD', index, 'NX', score, job.id) end)
end

local function lacks_timer(job)
  local limited = job.deadline_at or lib.jobs.attempt_ends(job)
  return limited and not job.stop and not has(key.timers, job.id) and not has(key.run_timers, job.id)
end

-- A cancel that met a problem may have been given up, as where a service cannot stop runs.
local function lacks_cancel(job)
  if not (job.stop and lib.HAS_RUN[job.state]) or job.stop_problem then
    return false
  end
  local lane, item = 'stop:' .. job.connection, lib.cancel_requests.cancel_request('stop', job.id, job.attempt, job)
  return not is_due(lane, item) and not is_claimed(lane, item)
end

local flaws = {}
local function inspect(job)
  local function check(kind, is_wrong, repair)
    if is_wrong then
      if args.repair then
        repair(job)
      end
      flaws[#flaws + 1] = {id = job.id, kind = kind}
    end
  end
  check('set_aside', has(key.damaged, job.id), function() call('ZREM', key.damaged, job.id) end)
  check('unindexed', not is_indexed(job), add_to_indexes)
  check('unindexed', job.item_of and lib.fan_out_flaws.is_misranked(job), lib.fan_out_flaws.rank_afresh)
  if not lib.ENDED[job.state] then
    check('no_timer', lacks_timer(job), lib.jobs.set_timer)
    check('no_timer', job.warn_at and not job.late and not has(key.late_timers, job.id), lib.late.set_late_timer)
    check('no_cancel', lacks_cancel(job), lib.cancel_requests.stop_run)
    check('stranded', not is_waiting(job), put_back)
  end
  return true
end

for _, id in ipairs(args.ids) do
  local text = redis.pcall('GET', key.job .. id)
  local job = lib.records.decode(text)
  local readable = job and job.id == id and pcall(lib.jobs.each_label, job, tostring)
  -- A repair that fails sets only that job aside.
  if readable and args.repair then
    readable = lib.records.for_job(id, inspect, job)
  elseif readable then
    inspect(job)
  end
  if text and not readable then
    flaws[#flaws + 1] = {id = id, kind = 'unreadable'}
  end
end
return flaws

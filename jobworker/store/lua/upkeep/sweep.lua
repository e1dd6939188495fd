-- One chunk of housekeeping: expired leases, timeouts, old jobs and the store's own lanes.
local CLAIMS, TIMERS, DROPS, WORKFLOWS = 250, 100, 100, 20
local swept, unarchived = unpack(call('HMGET', key.ticks, 'swept', 'unarchived'))
local cutoff = math.min(now - args.retention, (tonumber(unarchived) or math.huge) - 1)

local function release_runs(job)
  local function release(attempt)
    if attempt and attempt.remote_id and args.releasing[attempt.connection] then
      lib.cancel_requests.release_run(attempt)
    end
  end
  release(job)
  for _, text in ipairs(call('LRANGE', key.attempts .. job.id, 0, -1)) do
    release(parse(text))
  end
end

local function drop(id)
  local job = lib.records.load_or_salvage(id)
  local kept = job and lib.retention.kept_from(job, cutoff)
  if kept then
    return call('ZADD', key.ended, digits(kept), id)
  end
  if job then
    if job.after or job.needed or job.item_of then
      lib.awaited.leave_times(job)
      lib.dependents.forget_links(id)
    end
    if next(args.releasing) then
      pcall(release_runs, job) -- Its attempts may be damaged.
    end
    call('ZREM', lib.records.index_of(job), id)
    pcall(lib.jobs.each_label, job, function(label) call('ZREM', label, id) end) -- Its labels may be damaged.
    if job.key then
      local home = job.home or job.connection
      if job.schedule and job.scheduled_at then
        lib.firings.remember_outcome(job.schedule, job.scheduled_at, id, lib.firings.outcome_of(job))
      end
      lib.firings.remember_key(parse(job.labels_json), job.key, id, job.state == 'succeeded')
      call('DEL', key.keyed .. home .. ':' .. job.key)
    end
  end
  call('ZREM', key.with_strays, id)
  call('ZREM', key.damaged, id)
  call('ZREM', key.ids, id)
  call('UNLINK', key.job .. id, key.spec .. id, key.outputs .. id, key.history .. id, key.attempts .. id,
    key.strays .. id, key.waiters .. id, key.revoked .. id, key.later_specs .. id, key.completed .. id,
    key.on_end .. id, key.for_each .. id, key.items .. id, key.item .. id)
end

-- Workers sweep every tick, and stand in for beat after two at most. A longer gap may hide a restore.
-- No restore takes under a second, but a busy worker may pause for that long.
local longest_gap = math.max(2.5 * args.patience, 1000)
if now - (tonumber(swept) or 0) > longest_gap then
  call('HSET', key.ticks, 'gap_end', digits(now))
end
call('HSET', key.ticks, 'swept', digits(now), 'longest_gap', digits(longest_gap))

local old_workflows = pop_due(key.workflow_ends, cutoff, WORKFLOWS)
local more_workflows = #old_workflows == WORKFLOWS
for _, id in ipairs(old_workflows) do
  more_workflows = lib.retention.drop_workflow(id, cutoff) or more_workflows
end

local old = pop_due(key.ended, cutoff, DROPS)
for _, id in ipairs(old) do
  lib.records.for_job(id, drop, id)
end

local room = CLAIMS
for _, lease in ipairs(call('ZRANGEBYSCORE', key.leases, '-inf', digits(now), 'LIMIT', 0, 100)) do
  if room > 0 then
    room = room - lib.turns.end_lease(lease, room, 0)
    local lane, kind = lib.leases.lane_of(lease)
    if kind == 'deliver' then
      call('HSET', key.lane .. lane, 'lapsed', 1)
    elseif lib.wakes.OF_A_CONNECTION[kind] then
      arm_later(lane)
    end
  end
end

local function time_out(job)
  if is_past(job.deadline_at) then
    return lib.attempts.request_stop(job, 'deadline')
  end
  if is_past(lib.jobs.attempt_ends(job)) then
    lib.attempts.request_stop(job, lib.HAS_RUN[job.state] and 'run_timeout' or 'expired')
  end
  if not lib.ENDED[job.state] then
    lib.jobs.set_timer(job) -- It still has its deadline.
  end
end

-- Fires the oldest timers and the newest, so that one which runs out now does not wait behind a crowd.
local function fire(timers)
  local ids = pop_due(timers, now, TIMERS / 2)
  local more = #ids == TIMERS / 2
  for _, id in ipairs(more and call('ZREVRANGEBYSCORE', timers, digits(now), '-inf', 'LIMIT', 0, TIMERS / 2) or {}) do
    call('ZREM', timers, id)
    ids[#ids + 1] = id
  end
  for _, id in ipairs(ids) do
    local job = lib.records.load(id)
    if job then
      lib.records.for_job(id, time_out, job)
    end
  end
  return more
end
local more_runs, more_timers = fire(key.run_timers), fire(key.timers)

arm_later(lib.waiters.WAITER_LANE)
arm_later(lib.notes.DEPENDENTS_LANE)
arm_later(lib.decisions.DECISIONS_LANE)
arm_later(lib.workflows.WORKFLOWS_LANE)
arm_later(lib.fan_outs.FAN_OUTS_LANE)
call('HSET', key.ticks, 'sweep', digits(now))
return #old == DROPS or more_workflows or room == 0 or more_runs or more_timers

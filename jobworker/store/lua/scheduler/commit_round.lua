-- Carries out a scheduler's orders. Each is checked here, so that a stale one cannot break a limit.
local lane, _, scheduler = lib.leases.lane_of(args.lease)
if not lib.leases.is_live(args.lease) then
  return 0
end

local function is_limited(job, connection)
  return lib.rules.rules_of(connection) and lib.pools.full_bucket_of(lib.rules.needs_of({connection = connection,
    labels_json = job.labels_json}))
end

local function assign(job, order)
  local slice = lib.records.slices_of(job)[order.slice + 1]
  local waiting = job.state == 'queued' and not job.waits_for and (job.ready_at or 0) <= now
    and not is_past(job.deadline_at)
  local fits = slice and slice.connection == order.connection and lib.capacity.free_slots(order.connection) > 0
    and not is_limited(job, order.connection)
  if not (waiting and fits) or call('SADD', key.slots .. order.connection, order.slot) == 0 then
    return false
  end
  lib.jobs.withdraw(job)
  lib.slices.move_to_slice(job, order.slice)
  job.slot, job.slice_ends = order.slot, nil
  lib.jobs.set_timer(job)
  lib.submits.begin_attempt(job)
  lib.lanes.schedule('submit:' .. job.connection, job.id, now)
  return true
end

local function stop(job, order)
  if job.attempt ~= order.attempt or lib.ENDED[job.state] or (job.state == 'queued' and order.why == 'preempted') then
    return false
  end
  lib.attempts.request_stop(job, order.why, order.error)
  return true
end

local skipped = 0
local function carry_out(orders, action)
  for _, order in ipairs(orders or {}) do
    local job = lib.records.load(order.id)
    if not (job and lib.records.for_job(job.id, action, job, order)) then
      skipped = skipped + 1
      if job then
        call('RPUSH', key.replay .. scheduler, cjson.encode(job)) -- It has the wrong idea of this job.
      end
    end
  end
end
carry_out(args.assignments, assign)
carry_out(args.stops, stop)
skipped = skipped + (args.skipped or 0)
if skipped > 0 then
  call('HINCRBY', key.lane .. lane, 'skipped', skipped)
end
return skipped

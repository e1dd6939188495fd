-- Finds late and stuck jobs, arms each sink that has changes waiting, caps backlogs, and trims the outbox.

-- A worker that knows of another sink may be about to start, so recent changes stay a while.
local SPARE_CHANGES, SPARE_TIME = 10000, 3600 * 1000
local TRIM = 10000

local head, tail = lib.outbox.outbox_bounds()
for sink, cap in pairs(args.max_backlog) do
  call('ZADD', key.sinks, digits(now), sink)
  call('HSET', key.lane .. 'deliver:' .. sink, 'max_backlog', digits(cap))
  call('HSETNX', key.lane .. 'deliver:' .. sink, 'cursor', digits(head))
  call('SREM', key.at_once, sink)
end
for _, sink in ipairs(args.at_once) do
  call('SADD', key.at_once, sink)
end
for sink, archives in pairs(args.archives or {}) do
  if archives and call('HSETNX', key.lane .. 'deliver:' .. sink, 'archive', 1) == 1 then
    lib.archives.begin_copy(sink)
  end
end
-- However short the retention, a sink outlives a gap between its own workers.
for _, sink in ipairs(pop_due(key.sinks, now - math.max(args.retention, SPARE_TIME), 10)) do
  lib.sinks.drop_sink(sink)
end

local more_are_late = lib.late.find_late_jobs()
lib.stuck.tell_of_damaged_jobs()
for _, scheduler in ipairs(call('SMEMBERS', key.schedulers)) do
  local lane = 'steer:' .. scheduler
  local since, problem = unpack(call('HMGET', key.lane .. lane, 'since', 'problem'))
  local waiting = since and now - since >= lib.STUCK_AFTER_TICKS * args.patience
    and call('SRANDMEMBER', key.parked .. scheduler)
  if waiting and lib.failed_calls.is_time_to_tell(lane) then
    lib.stuck.tell_of_one(waiting, 'it waits for scheduler ' .. scheduler .. ', which is down: ' .. problem)
  end
end

local needed, dropped, unarchived = tail, {}, nil
for _, sink in ipairs(call('ZRANGE', key.sinks, 0, -1)) do
  local lane = 'deliver:' .. sink
  local state = call('HMGET', key.lane .. lane, 'cursor', 'max_backlog', 'archive')
  if state[3] and args.archives and args.archives[sink] == false then -- Its table has another kind now.
    call('HDEL', key.lane .. lane, 'archive', 'jobs_from', 'actions_from')
    state[3] = false
  end
  local cursor = tonumber(state[1]) or tail
  local excess = state[2] and lib.outbox.backlog(sink) - tonumber(state[2]) or 0
  if excess > 0 then
    -- Changes that are to be sent again are first in line, so they are the first to go.
    local repeats = math.min(excess, call('LLEN', key.replay .. sink))
    call('LTRIM', key.replay .. sink, digits(repeats), -1)
    call('HINCRBY', key.lane .. lane, 'replayed', digits(repeats))
    cursor = call('HINCRBY', key.lane .. lane, 'cursor', digits(excess - repeats))
    call('HINCRBY', key.lane .. lane, 'dropped', digits(excess))
    dropped[sink] = excess
    if state[3] then
      lib.archives.begin_copy(sink)
    end
  end
  if state[3] then
    unarchived = earlier(unarchived, lib.archives.tend(sink, cursor, tonumber(state[2])))
  end
  needed = math.min(needed, cursor)
  arm_later(lane)
end

-- Changes are in order of time, so bisect for the first that is still to be spared.
local low, high = math.min(math.max(head, tail - SPARE_CHANGES), needed), needed
local cutoff = now - math.min(SPARE_TIME, args.retention)
while low < high do
  local middle = math.floor((low + high) / 2)
  local record = lib.records.decode(call('LINDEX', key.outbox, digits(middle - tail)))
  if record and record.changed_at > cutoff then
    high = middle
  else
    low = middle + 1
  end
end
local trimmed = math.min(low - head, TRIM)
if trimmed > 0 then
  call('LTRIM', key.outbox, trimmed, -1)
  call('INCRBY', key.outbox_head, trimmed)
end
call('HSET', key.ticks, 'kick', digits(now), 'unarchived', unarchived and digits(unarchived) or '') -- for the sweep
return {more = more_are_late or trimmed == TRIM, dropped = dropped}

-- Which job or workflow stands for each time of a schedule, and how those ended that retention has dropped.

-- The ids of scheduled jobs are derived from the seed, which is when this store first had a schedule. Without it,
-- two installations that share a service would take each other's runs.
function M.note_seed()
  call('HSETNX', key.schedules, '/seed', digits(now_us))
end

-- A stretch is evenly spaced times that have the same ending: an outcome, and how many jobs each has had.
-- So a year of hourly successes is one entry.
local function read_stretch(text)
  local first, last, stride, ending = string.match(text, '^(%d+) (%d+) (%d+) (.+)$')
  return {first = tonumber(first), last = tonumber(last), stride = tonumber(stride), ending = ending}
end

local function is_within(stretch, time)
  return time <= stretch.last and (time == stretch.first or (time - stretch.first) % stretch.stride == 0)
end

-- Returns how many of a time's jobs have been dropped, and the outcome of the last.
function M.dropped_for(name, time)
  local text = call('ZREVRANGEBYSCORE', key.outcomes .. name, digits(time), '-inf', 'LIMIT', 0, 1)[1]
  local stretch = text and read_stretch(text)
  if not (stretch and is_within(stretch, time)) then
    return 0
  end
  local outcome, drops = string.match(stretch.ending, '^(%a+) (%d+)$')
  return tonumber(drops), outcome
end

-- Adds to a list what is left of a stretch without `time`.
local function add_without(list, stretch, time)
  local first, last, stride, ending = stretch.first, stretch.last, stretch.stride, stretch.ending
  if time < first or time > last then
    list[#list + 1] = stretch
    return
  end
  if time > first then
    list[#list + 1] = {first = first, last = time - 1 - (time - 1 - first) % stride, stride = stride, ending = ending}
  end
  if time < last then
    list[#list + 1] = {first = time + stride - (time - first) % stride, last = last, stride = stride, ending = ending}
  end
end

local function joined(stretches)
  local function has_stride(stretch, stride)
    return stretch.first == stretch.last or stretch.stride == stride
  end
  table.sort(stretches, function(a, b) return a.first < b.first end)
  local list = {}
  for _, stretch in ipairs(stretches) do
    local before = list[#list]
    local stride = before and stretch.first - before.last
    if before and before.ending == stretch.ending and has_stride(before, stride) and has_stride(stretch, stride) then
      before.last, before.stride = stretch.last, stride
    else
      list[#list + 1] = stretch
    end
  end
  return list
end

-- Notes how a time's job or workflow ended, as it is dropped. `outcome` is succeeded, failed or unknown.
function M.remember_outcome(name, time, id, outcome)
  if call('HGET', key.fired .. name, digits(time)) ~= id then
    return -- Another has taken its place.
  end
  call('HDEL', key.fired .. name, digits(time))
  local outcomes, ending = key.outcomes .. name, outcome .. ' ' .. digits(M.dropped_for(name, time) + 1)
  local stretches = {{first = time, last = time, stride = 0, ending = ending}}
  for _, near in ipairs({
    call('ZREVRANGEBYSCORE', outcomes, digits(time), '-inf', 'LIMIT', 0, 3),
    call('ZRANGEBYSCORE', outcomes, '(' .. digits(time), '+inf', 'LIMIT', 0, 2),
  }) do
    for _, text in ipairs(near) do
      call('ZREM', outcomes, text)
      add_without(stretches, read_stretch(text), time)
    end
  end
  for _, each in ipairs(joined(stretches)) do
    local text = string.format('%.0f %.0f %.0f %s', each.first, each.last, each.stride, each.ending)
    call('ZADD', outcomes, digits(each.first), text)
  end
end

-- A migrated job or workflow does not say which time it stands for, so its success is remembered under its key.
function M.remember_key(labels, its_key, id, succeeded)
  local untimed = labels and type(labels.schedule) == 'string' and key.untimed .. labels.schedule
  if not untimed or call('HGET', untimed, its_key) ~= id then
    return
  elseif succeeded then
    call('HSET', untimed, its_key, 'succeeded')
  else
    call('HDEL', untimed, its_key)
  end
end

-- It is unknown for what `Record.given_up` is true of.
function M.outcome_of(job)
  if (job.error_kind == 'lost' or job.error_kind == 'abandoned') and (job.submitted_at or job.remote_id) then
    return 'unknown'
  end
  return (job.state == 'succeeded' or job.error_kind == 'skipped') and 'succeeded' or 'failed'
end

-- Whether the time has moved on since the firing was planned, as when its worker froze. `id` is what it would make.
function M.is_overtaken(firing, id)
  local present = call('HGET', key.fired .. firing.schedule, digits(firing.time))
  if present and present ~= id and present ~= firing.replaces then
    return true
  elseif firing.sequence and present ~= id and (lib.records.load(firing.replaces)
      or {}).sequence ~= firing.sequence then
    return true
  end
  return M.dropped_for(firing.schedule, firing.time) ~= firing.drops
end

-- Whether a time may take for its own what has its key and its spec, as when that was submitted by hand.
function M.is_free_for(firing, fired_by, labels)
  return not fired_by and ((labels or {}).schedule or firing.schedule) == firing.schedule
end

function M.note_fired(firing, id)
  call('HSET', key.fired .. firing.schedule, digits(firing.time), id)
  lib.awaited.note_time(firing.schedule, firing.time, lib.notes.URGENT)
end

-- Makes the time's job the one that is about to be stored, or `old` if that has its key and is the same work.
-- Returns the text of `old`, if this has changed it.
function M.take_for_time(firing, job, old)
  if not old then
    M.note_fired(firing, job.id)
    return nil
  end
  local is_same_work = old.digest == job.digest and M.is_free_for(firing, old.schedule, parse(old.labels_json))
  if not old.damaged and (is_same_work or old.id == firing.replaces) then
    M.note_fired(firing, old.id)
    old.schedule, old.scheduled_at = firing.schedule, firing.time
    return lib.records.save(old)
  end
end

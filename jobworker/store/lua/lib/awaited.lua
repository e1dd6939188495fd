-- An id in a job's `after` may also name a workflow, or a time of a schedule. Each is read as a record with `about`,
-- which is never saved. A time is read as whatever stands for it now, so it can be waited for before it has a job.

local function id_of_time(schedule, time)
  return 'time:' .. digits(time) .. ':' .. schedule
end

local function load_job_or_workflow(id)
  local job, text = lib.records.load(id)
  if text then
    return job, text
  end
  local state, generation, needed, schedule, time =
    unpack(redis.pcall('HMGET', key.workflow .. id, 'state', 'generation', 'needed', 'schedule', 'scheduled_at'))
  return state and {
    about = 'workflow', id = id, state = state, generation = generation, needed = needed, schedule = schedule,
    scheduled_at = tonumber(time), order = digits(tonumber(call('ZSCORE', key.workflows, id) or 0)),
  } or nil
end

-- Has it leave a note for its dependents from now on.
function M.mark_needed(upstream)
  if upstream.needed then
    return
  elseif upstream.about then
    return call('HSET', key.workflow .. upstream.id, 'needed', 1)
  end
  upstream.needed = true
  lib.records.save(upstream)
  call('ZADD', key.linked, lib.upstream.standing_of(upstream), upstream.id)
end

local function load_time(id, time, schedule)
  local fired_id = call('HGET', key.fired .. schedule, time)
  local record, damaged
  if fired_id then
    record, damaged = load_job_or_workflow(fired_id)
  end
  if record then
    M.mark_needed(record)
    -- One that takes the place of another counts as a retry of it.
    record.generation, record.fired = record.generation or record.order, (record.about or 'job') .. ' ' .. fired_id
    record.fired_id = fired_id
  else
    local _, outcome = lib.firings.dropped_for(schedule, tonumber(time))
    local is_pending = damaged or not (fired_id or outcome)
    local succeeded = outcome == 'succeeded' and not fired_id
    record = {state = is_pending and 'queued' or succeeded and 'succeeded' or 'failed'}
    record.fired = damaged and 'job ' .. fired_id or is_pending and 'it has no job yet' or 'past retention'
  end
  record.about, record.id, record.needed = 'time', id, true
  return record
end

-- As `records.load`, for an id in an `after`.
function M.load(id)
  local time, schedule = string.match(id, '^time:(%d+):(.+)$')
  if time then
    return load_time(id, time, schedule)
  end
  return load_job_or_workflow(id)
end

-- What to call a workflow or a time in the words of a job that waits for it.
function M.title_of(upstream, job)
  if upstream.about == 'workflow' then
    local name = (parse(call('HGET', key.workflow .. upstream.id, 'head')) or {}).name
    return tostring(name) .. ' (workflow ' .. upstream.id .. ')'
  end
  for name, id in pairs(parse(call('GET', key.after_names .. job.id)) or {}) do
    if id == upstream.id then
      return name .. ' (' .. upstream.fired .. ')'
    end
  end
  return upstream.id
end

-- The id of this time of a schedule, if anything waits for it.
local function awaited_time(schedule, time)
  local id = schedule and time and id_of_time(schedule, time)
  return id and call('EXISTS', key.behind .. id) == 1 and id or nil
end

function M.note_time(schedule, time, noted_at)
  local id = awaited_time(schedule, time)
  if id then
    lib.notes.note_for_dependents(id, noted_at)
  end
end

-- The id of a step's workflow, or of the time that a job or a workflow stands for, if anything waits for that.
function M.awaited_whole(id)
  local record = load_job_or_workflow(id) or {}
  if record.workflow then
    return (load_job_or_workflow(record.workflow) or {}).needed and record.workflow
  end
  return awaited_time(record.schedule, record.scheduled_at)
end

-- Retention never drops a time, so a scheduled job takes itself off those that it waits for.
function M.leave_times(job)
  for _, id in ipairs(job.schedule and job.after and call('ZRANGE', key.after .. job.id, 0, 99) or {}) do
    if string.match(id, '^time:') then
      call('ZREM', key.behind .. id, job.id)
    end
  end
end

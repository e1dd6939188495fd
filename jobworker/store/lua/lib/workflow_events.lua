-- What sinks and `on_end` are told of a workflow. Each gets a record, as for a job, so all else is shared.

local STEPS_COMPARED = 100

-- Attempts before a retry do not count. A step with items, or whose inputs were refused, got somewhere with no run.
local function was_waiting(job)
  return not job.submitted_at and not job.items and job.error_kind ~= 'refused'
end

-- A step that ran says more than one that was still waiting, and that says more than one that only followed.
local function guilt_of(job)
  return job.error_kind == 'upstream' and 0 or was_waiting(job) and 1 or 2
end

-- Steps that never ran are often stopped together. A step is made before those that wait for it.
local function comes_first(job, other)
  if was_waiting(job) then
    return job.order < other.order
  end
  return job.changed_at < other.changed_at
end

-- Among the steps that ended worst, the first that did so of itself.
local function step_to_blame(unsuccessful)
  local rank, blamed = first_score(unsuccessful), nil
  for _, id in ipairs(rank and call('ZRANGEBYSCORE', unsuccessful, rank, rank, 'LIMIT', 0, STEPS_COMPARED) or {}) do
    local job = lib.records.load(id)
    local lead = job and blamed and guilt_of(job) - guilt_of(blamed)
    if job and (not blamed or lead > 0 or lead == 0 and comes_first(job, blamed)) then
      blamed = job
    end
  end
  return blamed
end

local function text_or_nil(value)
  return type(value) == 'string' and value or nil
end

-- Each call numbers one more event.
local function new_record(id)
  local workflow = key.workflow .. id
  local text, state, created_at, its_key, schedule, time, slices, late, reopened_at = unpack(call('HMGET', workflow,
    'head', 'state', 'created_at', 'key', 'schedule', 'scheduled_at', 'slices', 'late', 'reopened_at'))
  local head = parse(text) or {}
  return {
    about = 'workflow', id = id, connection = '', state = state, attempt = 0, changed_at = now,
    sequence = call('HINCRBY', workflow, 'events', 1), order = digits(tonumber(call('ZSCORE', key.workflows, id) or 0)),
    name = text_or_nil(head.name), key = text_or_nil(its_key), labels_json = cjson.encode(head.labels or {}),
    slices = parse(slices), schedule = text_or_nil(schedule), scheduled_at = tonumber(time), late = late and true,
    created_at = tonumber(created_at), started_at = tonumber(created_at), reopened_at = tonumber(reopened_at),
    traceparent = text_or_nil(head.traceparent),
  }
end

function M.tell_of_ending(id)
  local record, unsuccessful = new_record(id), key.unsuccessful .. id
  local step = record.state ~= 'succeeded' and step_to_blame(unsuccessful)
  if step then
    record.step, record.step_id, record.url = step.step, step.id, step.url
    record.error, record.error_kind, record.error_code = step.error, step.error_kind, step.error_code
  end
  local failed = lib.workflows.rank_of_step({state = 'failed'})
  record.ended_at, record.failed_steps = now, call('ZCOUNT', unsuccessful, failed, failed)
  lib.outbox.add_event(record, record.state)
  lib.waiters.wake_waiters(record)
end

-- Tells of it once, until a retry gives it its time anew.
function M.tell_if_late(id)
  local workflow = key.workflow .. id
  if call('HGET', workflow, 'state') == 'running' and call('HSETNX', workflow, 'late', 1) == 1 then
    local record = new_record(id)
    record.warn_after = now - (tonumber(call('HGET', workflow, 'begun_at')) or record.created_at or now)
    lib.outbox.add_event(record, 'late')
  end
end

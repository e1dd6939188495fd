-- Reads records, and sets aside those that are damaged, so that they fail no other job of their batch.

local REQUIRED = {'id', 'connection', 'state', 'order', 'sequence', 'attempt', 'changed_at'}

-- Returns the record, or nil and what is wrong with it.
function M.decode(text)
  local job = type(text) == 'string' and parse(text)
  if not job then
    return nil, 'it is not a JSON object'
  end
  for _, field in ipairs(REQUIRED) do
    if not job[field] then
      return nil, 'it has no ' .. field
    end
  end
  local types = lib.FIELD_TYPES
  for field, value in pairs(job) do
    local wanted = types[field]
    if wanted and type(value) ~= wanted then
      return nil, 'its ' .. field .. ' is not a ' .. wanted
    end
  end
  if not lib.TRANSITIONS[job.state] then
    return nil, 'its state is unknown'
  end
  return job
end

local function set_aside(id, problem)
  if ACCESS ~= 'read' and call('ZADD', key.damaged, 'NX', digits(now), id) == 1 then
    faults[#faults + 1] = {subject = 'job ' .. id, error = problem}
  end
end

-- Returns the record and its text; or nil if it is gone; or nil and what is wrong if it is damaged.
function M.load(id)
  local text = redis.pcall('GET', key.job .. id)
  if not text then
    return nil
  end
  local job, problem = M.decode(text)
  if job and job.id == id then
    return job, text
  end
  problem = 'the record is damaged: ' .. (problem or 'it has the id of another job')
  set_aside(id, problem)
  return nil, problem
end

-- Does one job's part of a batch, and returns what `work` does. An error sets only that job aside.
function M.for_job(id, work, ...)
  local finished, result = pcall(work, ...)
  if finished then
    return result
  end
  set_aside(id, tostring(result))
end

-- A workflow is stored just before its jobs, so it is among the last that are older than the job.
local function workflow_of(id, order)
  for _, workflow in ipairs(call('ZREVRANGEBYSCORE', key.workflows, order, '-inf', 'LIMIT', 0, 100)) do
    if call('ZSCORE', key.steps .. workflow, id) then
      return workflow
    end
  end
end

-- Rebuilds as much of a damaged record as is needed to show the job, abandon it and drop it.
-- The indexes say where it stands, and its history how far it has come.
local function salvage(id)
  local text = redis.pcall('GET', key.job .. id)
  local job = type(text) == 'string' and parse(text) or {}
  for field, value in pairs(job) do
    if type(field) ~= 'string' or type(value) ~= (lib.FIELD_TYPES[field] or type(value)) then
      job[field] = nil
    end
  end
  local last = parse(redis.pcall('LINDEX', key.history .. id, -1)) or {}
  job.id, job.sequence, job.attempt, job.changed_at = id, last[1] or 0, last[4] or 0, last[3] or now
  for _, connection in ipairs(call('SMEMBERS', key.connections)) do
    for _, state in ipairs(lib.OUTCOMES) do
      local order = tonumber(call('ZSCORE', key.index .. connection .. ':' .. state, id))
      if order then
        job.connection, job.state, job.order = connection, state, digits(order)
        if state == 'skipped' then
          job.state, job.error_kind = 'cancelled', state
        end
        job.created_at = job.created_at or math.floor(order / 1000)
        job.workflow = job.workflow or workflow_of(id, job.order)
        return job
      end
    end
  end
  job.connection, job.state, job.order = job.connection or '?', 'queued', job.order or digits(now_us)
  return job
end

-- Returns the record, salvaged if need be, and its text. A damaged one says so in `stalled`.
function M.load_or_salvage(id)
  local job, text = M.load(id)
  if job or not text then
    return job, text
  end
  job = salvage(id)
  job.stalled, job.damaged = text .. '. Nothing more is done for this job: abandon it', true
  return job, cjson.encode(job)
end

function M.save(job)
  local text = cjson.encode(job)
  set_string(key.job .. job.id, text)
  return text
end

function M.slices_of(job)
  return job.slices or {{connection = job.connection}}
end

function M.label_key(name, value)
  return key.label .. #name .. ':' .. name .. '=' .. value
end

-- `part` is 'history' or 'attempts'.
function M.list_key(part, id)
  return (part == 'history' and key.history or key.attempts) .. id
end

-- Its state, as people are told it.
function M.outcome_of(job)
  return job.state == 'cancelled' and job.error_kind == 'skipped' and 'skipped' or job.state
end

function M.index_of(job)
  return key.index .. job.connection .. ':' .. M.outcome_of(job)
end

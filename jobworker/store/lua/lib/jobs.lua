-- A job's record, and the one function that changes its state.
local ENDED = {succeeded = true, failed = true, cancelled = true, timed_out = true}
local HAS_RUN = {starting = true, running = true}

local changes = {}

-- A record that is gone or damaged is nil: it must not fail the other jobs of its batch.
local function decode(text)
  if not text then
    return nil
  end
  local readable, job = pcall(cjson.decode, text)
  return readable and type(job) == 'table' and job.state and job or nil
end

local function load(id)
  return decode(call('GET', key.job .. id))
end

local function save(job)
  local text = cjson.encode(job)
  call('SET', key.job .. job.id, text)
  return text
end

local function slices_of(job)
  return job.slices or {{connection = job.connection}}
end

local function index_of(job)
  return key.index .. job.connection .. ':' .. job.state
end

-- Saves the job in `state`, with its index, its history and the outbox.
local function change(job, state, note)
  if job.state then
    call('ZREM', index_of(job), job.id)
    call('PUBLISH', key.changed .. job.id, state)
  end
  job.state, job.sequence, job.changed_at = state, job.sequence + 1, now
  call('ZADD', index_of(job), job.order, job.id)
  call('RPUSH', key.history .. job.id, cjson.encode({job.sequence, state, now, job.attempt, note}))
  changes[#changes + 1] = save(job)
end

local function set_timer(job)
  local attempt_ends = HAS_RUN[job.state] and not job.stop and job.run_timeout
    and job.submitted_at + job.run_timeout
  local time = earlier(job.deadline_at, attempt_ends or (not job.stop and job.slice_ends) or nil)
  if time then
    call('ZADD', key.timers, digits(time), job.id)
  elseif job.run_timeout or job.slices then
    call('ZREM', key.timers, job.id)
  end
end

-- Takes the job out of whichever line it waits in.
local function withdraw(job)
  if job.state == 'queued' then
    call('ZREM', key.queue .. job.connection, job.order .. job.id)
    call('ZREM', key.delayed .. job.connection, job.id)
    if job.scheduler then
      call('SREM', key.parked .. job.scheduler, job.id)
      job.scheduler = nil
    end
  else
    call('ZREM', key.due .. (HAS_RUN[job.state] and 'poll:' or 'submit:') .. job.connection, job.id)
  end
end

local function each_label(job, action)
  if job.labels_json then
    for name, value in pairs(cjson.decode(job.labels_json)) do
      action(label_key(name, value))
    end
  end
end

-- Why the lanes of these connections, and of schedulers, are held back: for the jobs that wait on them.
local function problems_of(connections)
  local problems = {}
  local function note(kinds, name)
    for _, kind in ipairs(kinds) do
      local lane = kind .. ':' .. name
      local state = call('HMGET', key.lane .. lane, 'paused', 'problem')
      local problem = state[1] and 'the connection is paused' or state[2]
      if problem then
        problems[#problems + 1] = {lane, problem}
      end
    end
  end
  for connection in pairs(connections) do
    note({'submit', 'poll', 'stop'}, connection)
  end
  for _, scheduler in ipairs(call('SMEMBERS', key.schedulers)) do
    note({'steer', 'deliver'}, scheduler)
  end
  return problems
end

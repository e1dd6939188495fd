-- Reads a page of connections, each with its size as a limit. Its work does not grow with the number of jobs.
local PRIORITIES, SAMPLED = 32, 32

-- A delay that was asked for is not waiting.
local function ready_since(job)
  return job.ready_at or job.changed_at
end

-- Looks at the oldest few queued jobs. Those may all be delayed, so it looks at a sample of the lines' too.
local function oldest_in_lines(connection)
  local lined, oldest = key.lined .. connection, nil
  if call('EXISTS', lined) == 0 then
    return nil
  end
  local first = call('ZRANGE', key.index .. connection .. ':queued', 0, SAMPLED - 1)
  for _, ids in ipairs({first, call('HRANDFIELD', lined, SAMPLED)}) do
    for _, id in ipairs(ids) do
      local job = call('HEXISTS', lined, id) == 1 and lib.records.load(id)
      oldest = earlier(oldest, job and job.state == 'queued' and ready_since(job))
    end
  end
  return oldest
end

-- Looks at the first job of each priority, from the lowest, since that is where jobs starve.
local function oldest_ready(connection)
  local queue, below = key.queue .. connection, '+inf'
  local oldest = first_score(key.delayed .. connection)
  for _ = 1, PRIORITIES do
    local score = call('ZREVRANGEBYSCORE', queue, below, '-inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
    if not score then
      break
    end
    local job = lib.records.load(lib.lines.name_in_entry(call('ZRANGEBYSCORE', queue, score, score, 'LIMIT', 0, 1)[1]))
    oldest, below = earlier(oldest, job and ready_since(job)), '(' .. score
  end
  return earlier(oldest, oldest_in_lines(connection))
end

local function read_connection(name)
  local jobs = {}
  for _, state in ipairs(lib.STATES) do
    jobs[state] = call('ZCARD', key.index .. name .. ':' .. state)
  end
  local submit, state = lib.readings.read_lane('submit:' .. name)
  local poll, poll_state = lib.readings.read_lane('poll:' .. name)
  local run_times = {}
  for ending in pairs(lib.ENDED) do
    run_times[ending] = lib.durations.read_histogram(poll_state, ending)
  end
  local delayed = call('ZCOUNT', key.delayed .. name, '(' .. digits(now), '+inf')
  local waiting = call('SCARD', key.waiting .. name)
  return {
    name = name,
    jobs = jobs,
    skipped = call('ZCARD', key.index .. name .. ':skipped'),
    ready = math.max(jobs.queued - delayed - waiting, 0),
    after = waiting,
    delayed = delayed,
    oldest_queued = lib.readings.age(oldest_ready(name)) or 0,
    poll_lag = poll.lag,
    queue_times = lib.durations.read_histogram(state, 'queued'),
    run_times = run_times,
    active = lib.capacity.slots_in_use(name),
    max_active = lib.rules.size_of(name),
    paused = lib.rules.is_paused(name),
    has_rules = lib.rules.has_rules_or_override(name),
    lanes = {submit = submit, poll = poll, stop = (lib.readings.read_lane('stop:' .. name))},
  }
end

-- A connection that an operator has forgotten has no lane. Its name stays for the sake of its ended jobs.
local function is_remembered(name)
  return call('EXISTS', key.lane .. 'submit:' .. name, key.index .. name
    .. ':queued') + lib.capacity.slots_in_use(name) > 0
end

local page = {}
for name, is_configured in pairs(args.connections) do
  if is_configured or is_remembered(name) then
    local connection, limit = read_connection(name), lib.readings.read_size(name, 'connection')
    limit.active, limit.waiting = connection.active, connection.ready
    page[#page + 1] = {connection = connection, limit = limit}
  end
end
return page

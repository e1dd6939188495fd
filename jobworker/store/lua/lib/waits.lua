-- Why a job does not move on.

-- Why the lanes of these connections, and of schedulers, make no calls, for the jobs that wait on them.
function M.problems_of(connections)
  local problems = {}
  local function note(kinds, name)
    for _, kind in ipairs(kinds) do
      local lane = kind .. ':' .. name
      local paused, problem = unpack(call('HMGET', key.lane .. lane, 'paused', 'problem'))
      problems[lane] = paused == '1' and 'the connection is paused' or problem or nil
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

-- What keeps a queued job from starting, apart from what its record says. The class Wait names the fields.
local function wait_of(job)
  local connection, rules = job.connection, lib.rules.rules_of(job.connection)
  if not lib.capacity.may_start_any(connection) then
    return {reason = lib.rules.is_paused(connection) and 'paused' or 'rebuilding'}
  end
  local line = rules and (lib.lines.line_of(connection, job.id) or lib.rules.needs_of(job))
  local bucket = line and not lib.pools.has_places(job) and lib.pools.full_bucket_of(line)
  local wait = {reason = 'turn'}
  if bucket then
    local limit, value = lib.rules.limit_of(bucket)
    wait = {reason = 'limit', limit = limit, size = lib.rules.size_of(limit),
      active = call('SCARD', key.places .. bucket)}
    for _, rule in ipairs(rules.limits) do
      if rule.name == limit and rule.per then
        wait.per, wait.value = rule.per, value
      end
    end
  elseif lib.capacity.spare_slots(connection) <= 0 and not lib.pools.has_places(job) then
    wait = {reason = 'max_active', size = lib.rules.size_of(connection), active = lib.capacity.slots_in_use(connection)}
  end
  if rules and rules.fair_by and wait.size then
    wait.fair_by, wait.share = rules.fair_by, line.share
    wait.share_active = tonumber(call('HGET', key.pool .. (bucket or connection), 'use:' .. wait.share)) or 0
  end
  return wait
end

-- On a connection without rules, all jobs wait for the same.
local common_waits = {}

-- Adds the job's wait to `waits`, if it is queued. An error in its labels must not fail the reading.
function M.note_wait(waits, job)
  if job.state == 'queued' and not job.damaged then
    local known, wait = true, common_waits[job.connection]
    if not wait then
      known, wait = pcall(wait_of, job)
      common_waits[job.connection] = known and not lib.rules.rules_of(job.connection) and wait or nil
    end
    waits[job.id] = known and wait or nil
  end
end

-- The admission rule: a job that is routed to a scheduler which assigns stays queued until it is assigned.
-- A gate is a scheduler's {name, needs, assigns, opens_after}, with `needs_on` for each connection that
-- meets some needs itself. Workers publish theirs, so that one whose config lacks them keeps to them too.
local function gates()
  return args.gates or cjson.decode(call('GET', key.gates) or '[]')
end

local function is_shut(gate)
  local down_since = earlier(
    tonumber(call('HGET', key.lane .. 'steer:' .. gate.name, 'since')),
    tonumber(call('HGET', key.lane .. 'deliver:' .. gate.name, 'since')))
  return gate.assigns and not (gate.opens_after and down_since and down_since + gate.opens_after <= now)
end

local function is_routed_to(gate, job)
  for _, slice in ipairs(slices_of(job)) do
    local has = {}
    for _, dimension in ipairs(slice.dimensions or {}) do
      has[dimension] = true
    end
    for _, need in ipairs(gate.needs_on[slice.connection] or gate.needs) do
      if not has[need] then
        return false
      end
    end
  end
  return true
end

-- Sets the job aside if the first gate that it matches is shut. Returns whether it did.
local function park(job, all_gates)
  for _, gate in ipairs(all_gates) do
    if is_routed_to(gate, job) then
      if not is_shut(gate) then
        return false
      end
      job.scheduler = gate.name
      call('SADD', key.schedulers, gate.name)
      call('SADD', key.parked .. gate.name, job.id)
      local text = save(job)
      if job.ready_at then
        call('RPUSH', key.replay .. gate.name, text) -- the scheduler last heard of it as delayed
      end
      return true
    end
  end
  return false
end

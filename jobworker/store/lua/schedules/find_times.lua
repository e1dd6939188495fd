-- Finds what stands for each of some times of a schedule: a job, a workflow, or the outcome of one that was dropped.
local name = args.name

-- Returns the id of the migrated job or workflow that has one of these keys, or else nil and whether one had
-- succeeded. One that a time has since taken for its own stands for that time alone.
local function find_untimed(keys)
  local succeeded = false
  for _, its_key in ipairs(keys) do
    local id = call('HGET', key.untimed .. name, its_key)
    if id == 'succeeded' then
      succeeded = true
    elseif id and not (lib.records.load(id) or {}).schedule
        and call('HEXISTS', key.workflow .. id, 'schedule') == 0 then
      return id
    end
  end
  return nil, succeeded
end

local function find(time, keys)
  local id, drops, outcome = call('HGET', key.fired .. name, digits(time)), lib.firings.dropped_for(name, time)
  local untimed
  if not id and not outcome then
    local succeeded
    id, succeeded = find_untimed(keys)
    outcome = succeeded and 'succeeded' or nil
    untimed = (id or outcome) and true
  end
  if not id then
    return {drops = drops, outcome = outcome, untimed = untimed}
  end
  local job, text = lib.records.load_or_salvage(id)
  local digest, state = unpack(call('HMGET', key.workflow .. id, 'digest', 'state'))
  -- A record that was damaged is dropped with no word of its time.
  outcome = not (job or digest) and 'unknown' or nil
  return {
    drops = drops, id = id, record = text_out(text), digest = digest or nil, state = state or nil, outcome = outcome,
    untimed = untimed,
  }
end

local found = {}
for number, time in ipairs(args.times) do
  found[number] = find(time, args.keys[number])
end
return found

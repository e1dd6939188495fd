-- Reads the last change that a sink took, unless it has refused more than a job's worth since.
-- In:  sink.
-- Out: its record, attached, if so.
local REFUSALS = 8
local state = call('HMGET', key.lane .. 'deliver:' .. args.sink, 'accepted', 'refusals')
if state[1] and tonumber(state[2]) < REFUSALS then
  attach(state[1])
end

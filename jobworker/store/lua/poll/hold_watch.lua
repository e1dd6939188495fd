-- Lets one process at a time watch a topic for endings, while the connection has runs. Gives it the cursor that
-- the last holder reached, or nothing if it is not to watch.
local KEPT = 600000

local watch = key.watch .. args.connection .. ':' .. args.topic
local holder, held_until, cursor = unpack(call('HMGET', watch, 'holder', 'until', 'cursor'))
if holder ~= args.holder and (tonumber(held_until) or 0) > now then
  return nil
end
cursor = args.cursor or cursor or ''
local index = key.index .. args.connection
local has_runs = call('EXISTS', index .. ':starting', index .. ':running') > 0
call('HSET', watch, 'holder', args.holder, 'until', digits(has_runs and now + args.duration or 0), 'cursor', cursor)
call('PEXPIRE', watch, digits(args.duration + KEPT))
return has_runs and cursor or nil

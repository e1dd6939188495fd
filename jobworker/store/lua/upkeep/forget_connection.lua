-- Drops a connection's lanes, with its pause, its problems and its counts. Its name and its indexes stay,
-- since `list` and retention find its ended jobs through them.
local connection = args.connection
local live = call('ZCARD', key.index .. connection .. ':queued') + lib.capacity.slots_in_use(connection)
if live > 0 then
  return {live = live}
end

local stops = 'stop:' .. connection
local stray_calls = call('ZCARD', key.due .. stops) + call('ZCARD', key.backoff .. stops)
for _, kind in ipairs({'submit:', 'poll:', 'stop:'}) do
  local lane = kind .. connection
  call('UNLINK', key.lane .. lane, key.due .. lane, key.backoff .. lane, key.failures .. lane)
end
call('UNLINK', key.slots .. connection, key.permits .. connection)
call('HINCRBY', key.rules, 'version', 1)
call('HDEL', key.rules, 'connection:' .. connection)
call('HDEL', key.sizes, connection)
call('HDEL', key.overrides, connection)
if call('SISMEMBER', key.ruled, connection) == 1 then
  lib.rules.begin_rebuild(connection) -- That takes it out of the connections with rules.
end
lib.audit.note()
return {dropped = {stray_calls = stray_calls}}

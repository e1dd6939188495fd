-- Stops a connection from starting runs, or lets it go on.
local lane = 'submit:' .. args.connection
if args.paused then
  call('SADD', key.connections, args.connection)
  call('HSET', key.lane .. lane, 'paused', 1)
else
  call('HDEL', key.lane .. lane, 'paused')
  arm_later(lane)
end
lib.audit.note()

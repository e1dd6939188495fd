-- Overrides the max_active of a connection or a limit. Without one, it goes back to the config's.
local is_connection = args.is_connection or call('HEXISTS', key.rules, 'connection:' .. args.name) == 1
if args.max_active then
  note_format()
  call('HSET', key.overrides, args.name, digits(args.max_active))
else
  call('HDEL', key.overrides, args.name)
end
if is_connection then
  call('SADD', key.connections, args.name) -- So that it is listed, even if it has never had a job.
  arm_later('submit:' .. args.name)
else
  call('HSET', key.rescans, args.name, 0)
end
lib.audit.note()

-- Stores the rules that have changed, unless another worker has done so since they were read.
if (tonumber(call('HGET', key.rules, 'version')) or 0) ~= args.version then
  return false
end
note_format()
-- The clock keeps a version from being used again after a restore, when a worker may remember it.
call('HSET', key.rules, 'version', digits(math.max(args.version + 1, now)))

for _, name in ipairs(args.removed_limits) do
  call('HDEL', key.rules, 'limit:' .. name)
  call('HDEL', key.sizes, name)
  call('HDEL', key.overrides, name)
end

for name, limit in pairs(args.limits) do
  call('HSET', key.rules, 'limit:' .. name, limit.rule)
  call('HDEL', key.sizes, name)
  if limit.max_active then
    call('HSET', key.sizes, name, digits(limit.max_active))
  end
  call('HSET', key.rescans, name, 0)
end

for name, update in pairs(args.schedules) do
  lib.firings.note_seed()
  lib.audit.note()
  if update.rule then
    call('HSET', key.timetable, name, update.rule)
  else
    call('HDEL', key.timetable, name)
  end
  if update.table then
    call('HSET', key.tables, name, text_in(update.table))
  elseif not update.keeps_table then
    call('HDEL', key.tables, name)
  end
end

for name, connection in pairs(args.connections) do
  local state = key.lane .. 'submit:' .. name
  call('HSET', key.rules, 'connection:' .. name, connection.rule)
  call('HSET', key.sizes, name, digits(connection.max_active))
  call('HSET', state, 'loaded_at', digits(connection.loaded_at))
  -- A connection that loses its last rule keeps empty ones until its jobs are back in its queue.
  local old, new = call('HGET', state, 'rules'), connection.applied
  if (new or '{}') ~= (old or '{}') then
    call('HSET', state, 'rules', new or '{}')
    call('SADD', key.ruled, name)
    call('SADD', key.connections, name) -- So that it can be forgotten, even if it has never had a job.
    lib.rules.begin_rebuild(name)
  end
  call('ZADD', key.agenda, digits(now), 'submit:' .. name) -- Its max_active may have grown.
end
return true

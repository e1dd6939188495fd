-- Begins a round of talk with a scheduler.
-- In:  lease; max_active, by connection.
-- Out: nothing if the scheduler is to be left alone; else for each connection, attached: its name, how many
--      slots are free to assign, the names of those that are taken, whether a job is queued for it,
--      and whether one of this scheduler's is.
local lane, _, scheduler = lane_of(args.lease)
call('DEL', key.due .. lane)
if allowance(args.lease, 1) == 0 then
  return false
end
-- A sample, so that a long queue costs no more. A connection that it misses is in a later one.
local awaited = {}
for _, id in ipairs(call('SRANDMEMBER', key.parked .. scheduler, 100)) do
  for _, slice in ipairs(slices_of(load(id) or {slices = {}})) do
    awaited[slice.connection] = true
  end
end
for connection, max_active in pairs(args.max_active) do
  local free = is_paused(connection) and 0 or math.max(max_active - slots_in_use(connection), 0)
  local taken = free > 0 and call('SMEMBERS', key.slots .. connection) or {}
  local queued = call('EXISTS', key.index .. connection .. ':queued') == 1
  attach(cjson.encode({
    connection = connection, free = free, taken = taken[1] and taken, queued = queued, awaited = awaited[connection],
  }))
end
return true

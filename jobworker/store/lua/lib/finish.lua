-- Every script ends with this. `main` is the script's own file, and ACCESS comes from its method in Python.
local stored_format = read_format()
if stored_format > FORMAT then
  return redis.error_reply('NEWERFORMAT ' .. stored_format .. ' ' .. FORMAT)
elseif stored_format < FORMAT and ACCESS ~= 'migration' then
  return redis.error_reply('OLDERFORMAT ' .. stored_format .. ' ' .. FORMAT)
end

local finished, result = pcall(function()
  if ACCESS ~= 'read' then
    check_rights()
  end
  if ACCESS ~= 'read' and ACCESS ~= 'new work' then
    go_on_when_full()
  end
  return main()
end)

-- This is done after an error too, so that a change is never written without its notification.
flush_batch()
for first = 1, #changes, 1000 do
  call('RPUSH', key.outbox, unpack(changes, first, math.min(first + 999, #changes)))
end
for name, write in pairs(last_writes) do
  local written, problem = pcall(write)
  if not written then
    faults[#faults + 1] = {subject = name, error = tostring(problem)}
  end
end
if not finished then
  return redis.error_reply('SCRIPT ' .. tostring(result))
end

if #changes > 0 then
  for _, sink in ipairs(call('SMEMBERS', key.at_once)) do
    arm_later('deliver:' .. sink)
  end
end
for lane in pairs(lanes_to_arm) do
  local armed, problem = pcall(lib.wakes.arm, lane, args.patience)
  if not armed then
    faults[#faults + 1] = {subject = 'lane ' .. lane, error = tostring(problem)}
  end
end
local head = without_empty({result = result, wakes = wakes, nudged = nudged, faults = faults})
reply[1] = head and cjson.encode(head) or '{}'
return reply

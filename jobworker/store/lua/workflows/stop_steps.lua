-- Stops some steps of a workflow that is to stop, unless a retry has taken that back.
local why = redis.pcall('HGET', key.workflow .. args.id, 'stop')
if not lib.attempts.STOPS[why] then
  return
end
for _, id in ipairs(args.jobs) do
  local job = lib.records.load(id)
  if job then
    local problem = why == 'deadline' and 'the workflow passed its deadline' or nil
    lib.records.for_job(id, lib.attempts.request_stop, job, why, problem)
  end
end
if args.is_last then
  call('ZREM', key.due .. lib.workflows.WORKFLOWS_LANE, 'stop:' .. args.id)
end

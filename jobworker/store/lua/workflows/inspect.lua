-- Checks a workflow's record against some of its jobs, and its timers. Returns whether anything is wrong.
local id, unsuccessful, is_wrong = args.id, key.unsuccessful .. args.id, false
if not lib.workflows.has_workflow(id) then
  return false
end
for _, job_id in ipairs(args.jobs) do
  -- One that is gone does not count.
  local job = lib.records.load_or_salvage(job_id) or {id = job_id, state = 'succeeded'}
  if lib.workflows.rank_of_step(job) ~= tonumber((call('ZSCORE', unsuccessful, job_id))) then
    is_wrong = true
    if args.repair then
      lib.workflows.rank_step(id, job)
    end
  end
end
is_wrong = is_wrong or lib.workflows.state_of_workflow(id) ~= call('HGET', key.workflow .. id, 'state')

-- A running workflow has each of its timers until that has fired, which leaves a field of the timer's name.
local workflow = key.workflow .. id
for timer, option in pairs({late = 'warn_after', stop = 'deadline'}) do
  local state, begun_at, allowed, fired = unpack(call('HMGET', workflow, 'state', 'begun_at', option, timer))
  local lane, item = lib.workflows.WORKFLOWS_LANE, timer .. ':' .. id
  if state == 'running' and tonumber(allowed) and not fired and not call('ZSCORE', key.due .. lane, item) then
    is_wrong = true
    if args.repair then
      lib.lanes.schedule(lane, item, (tonumber(begun_at) or now) + allowed)
    end
  end
end
if args.repair and args.is_last then -- Before that, the state could pass through a wrong ending.
  lib.workflows.settle_workflow(id, now)
end
return is_wrong

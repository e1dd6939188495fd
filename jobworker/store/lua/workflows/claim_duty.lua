-- Takes up the first thing that is due for any workflow, and says what is left for the caller to do.
local LANE = lib.workflows.WORKFLOWS_LANE
local item = call('ZRANGEBYSCORE', key.due .. LANE, '-inf', digits(now), 'LIMIT', 0, 1)[1]
if not item then
  return
end
local kind, id = string.match(item, '^(%a+):(.+)$')
if not kind then
  return {id = item, left = 'make jobs'}
end
call('ZREM', key.due .. LANE, item)
if not lib.workflows.has_workflow(id) then
  return {id = id}
elseif kind == 'late' then
  lib.workflow_events.tell_if_late(id)
  return {id = id}
end
lib.workflows.request_stop(id, call('HGET', key.workflow .. id, 'stop') or 'deadline', args.patience)
return {id = id, left = 'stop steps'}

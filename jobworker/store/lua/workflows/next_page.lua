-- Gives the next page of jobs to make, once the caller has made those before `number`. After the last, or if
-- the workflow was never committed, the pages are dropped.
local workflow = key.workflow .. args.id
local stored, by = unpack(call('HMGET', workflow, 'next_page', 'by'))
local number = tonumber(stored) and math.max(tonumber(stored), args.number)
local page = number and call('HGET', key.draft .. args.id, number)
if not page then
  if call('HDEL', workflow, 'next_page') == 1 then
    lib.workflows.settle_workflow(args.id, now)
  end
  call('UNLINK', key.draft .. args.id)
  return lib.lanes.unschedule(lib.workflows.WORKFLOWS_LANE, args.id)
end
call('HSET', workflow, 'next_page', number)
lib.lanes.schedule(lib.workflows.WORKFLOWS_LANE, args.id, now + args.patience)
return {number = number, text = text_out(page), by = by or nil}

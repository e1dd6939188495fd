-- Queues an ended job again.
-- In:  id.
-- Out: whether it did.
local job = load(args.id)
if not job or not ENDED[job.state] then
  return false
end
reopen(job)
return true

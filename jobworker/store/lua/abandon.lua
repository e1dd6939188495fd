-- Ends a job without a word from the service, and frees its slot. Its run, if any, is left alone.
-- In:  id.
-- Out: whether it did.
local job = load(args.id)
if not job or ENDED[job.state] then
  return false
end
recall_poll(job)
end_attempt(job, 'failed', 'abandoned', 'an operator abandoned the job, and its run may still be alive')
return true

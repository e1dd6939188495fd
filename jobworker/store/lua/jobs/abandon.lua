-- Ends a job without a word from the service, and frees its slot. Its run, if any, is left alone.
local job = lib.records.load_or_salvage(args.id)
if not job or lib.jobs.is_repeat(job) then
  return job ~= nil
end
lib.seen.refuse_if_stale(job)
if lib.ENDED[job.state] then
  return false
end
if job.damaged or call('ZSCORE', key.damaged, job.id) then
  -- Whatever failed for this job before must not fail its ending.
  job.slices, job.slice, job.stop, job.resent = nil, nil, nil, nil
  job.submitted_at = job.submitted_at or (job.state ~= 'queued' and now or nil)
  for _, list in ipairs({key.history .. job.id, key.attempts .. job.id}) do
    if type(redis.pcall('LLEN', list)) == 'table' then
      call('DEL', list)
    end
  end
  call('ZREM', key.damaged, job.id)
end
if args.release and job.endpoint and (job.remote_id or job.unknown) then
  lib.cancel_requests.release_run(job)
end
lib.attempts.recall_poll(job)
lib.attempts.end_attempt(job, 'failed', 'abandoned', 'an operator abandoned the job, and its run may still be alive')
return true

-- Queues an ended job again. A corrected spec or a repair is for its present slice, where it then starts.
local job = lib.records.load(args.id)
if job and lib.jobs.is_repeat(job) then
  return true
end
if job then
  lib.seen.refuse_if_stale(job)
end
if not job or not lib.ENDED[job.state] or lib.dependents.is_blocked(job) then
  return false
end
local run = args.repair and lib.retries.run_to_repair(job) or nil
if args.repair and not run then
  return false
end
if args.spec then
  lib.slices.set_spec(job.id, job.slice, text_in(args.spec))
  job.digest = job.digest and args.digest
end
lib.attempts.retry_by_hand(job, args.downstream and lib.upstream.new_generation(), 0, (args.spec or run)
  and job.slice, run)
lib.notes.work_off_own_notes()
return true

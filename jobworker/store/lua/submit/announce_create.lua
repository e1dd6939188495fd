-- Notes that a create call is about to be made, so that its outcome is unknown until it is committed.
local job = lib.records.load(args.id)
if not job or job.attempt ~= args.attempt or not lib.leases.holds_submit(args.lease, job) then
  return false
end
if args.resolved then
  job.unknown, job.submitted_at, job.resent = nil, nil, true
end
local is_first_call = not (job.unknown or job.resent)
if is_first_call and job.after and (lib.upstream.verdict_of(job) ~= lib.upstream.MET or lib.upstream.is_undecided(job))
then
  job.stop = job.stop or 'upstream'
end
if job.stop and not job.unknown then
  lib.leases.unclaim(args.lease, job.id)
  lib.attempts.end_stopped(job)
  return false
end
if args.early and (job.stop or lib.rules.is_paused(job.connection)) then -- Lookups go on.
  lib.leases.unclaim(args.lease, job.id)
  lib.submits.postpone_submit(job, 2000)
  return false
end
if not job.unknown and lib.rules.is_paused(job.connection) then
  lib.leases.unclaim(args.lease, job.id)
  lib.admission.leave_limits(job)
  lib.submits.postpone_submit(job, 2000)
  return false
end
if is_first_call and (job.after or job.generation or job.item_of) and lib.notes.has_urgent_notes() then
  lib.leases.unclaim(args.lease, job.id)
  lib.submits.postpone_submit(job, 0)
  lib.dependents.work_off_notes(true)
  return false
end
local clean_up = is_first_call and job.generation and lib.clean_ups.clean_up_in_the_way(job)
if clean_up then
  lib.leases.unclaim(args.lease, job.id)
  call('SADD', key.held_by .. clean_up, job.id)
  job.stalled = 'it waits for the run of its clean-up, job ' .. clean_up .. ', to stop'
  lib.submits.postpone_submit(job, 60000) -- The end of that run brings it back sooner.
  return false
end
if args.early then
  job.submitted_at = nil -- There is no run yet, so its run_timeout counts from now.
end
if job.unknown then
  -- Only the run's existence refuses the other call. Each of the two gets its time to arrive.
  job.keep_run_until = now + 2 * args.settle
end
job.unknown, job.settled_at, job.settle = true, nil, args.settle
job.endpoint, job.memo, job.submitted_at = args.endpoint, args.memo, job.submitted_at or now
lib.records.save(job)
return true

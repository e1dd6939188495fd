-- The last check before a job with `after` is submitted. One whose `after` is not met after all waits again.
-- A worker calls it to get the spec, and once more if it had to fill that in, with the jobs that it read.
local job = lib.records.load(args.id)
if not job or job.attempt ~= args.attempt or not lib.leases.holds_submit(args.lease, job) then
  return
end
local attempt, filled = unpack(call('HMGET', key.filled .. job.id, 'attempt', 'spec'))
if tonumber(attempt) == job.attempt then
  return {spec = text_out(filled), filled = true}
end

local may_have_a_run = job.unknown or job.resent
if not may_have_a_run and not lib.dependents.is_as_seen(job, args.seen) then
  lib.leases.unclaim(args.lease, job.id)
  if job.stop then
    lib.attempts.end_stopped(job)
  else
    lib.attempts.end_attempt(job, 'cancelled', 'upstream', 'an upstream job had changed, so no run was started')
  end
  return lib.notes.work_off_own_notes()
end
if args.spec then
  call('HSET', key.filled .. job.id, 'attempt', job.attempt, 'slice', job.slice or 0, 'spec', text_in(args.spec))
  return {spec = text_out(text_in(args.spec)), filled = true}
end
call('DEL', key.filled .. job.id)
return {spec = text_out(lib.slices.spec_of(job))}

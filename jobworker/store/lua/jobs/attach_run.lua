-- Settles a submit whose outcome is unknown, with the run that an operator found.
local job = lib.records.load(args.id)
if job and lib.jobs.is_repeat(job) then
  return true
end
if not job or job.state ~= 'submitting' or not job.unknown then
  return false
end
lib.jobs.withdraw(job)
lib.attempts.clear(job, lib.attempts.WORKING_FIELDS)
job.remote_id, job.handle = args.remote_id, args.handle or job.handle
lib.submits.follow_run(job, 0)
return true

-- Answers the question that a job asked in the change with this sequence, if that is still open.
local job = lib.records.load(args.id)
if not job or lib.jobs.is_repeat(job) then
  return job ~= nil
end
if not job.question or job.sequence ~= args.sequence or is_past(job.deadline_at) then
  return false
end
if not args.yes then
  lib.decisions.reject(job)
elseif job.only_asks then
  lib.attempts.succeed_without_run(job, 'approved')
else
  job.decided = true
  lib.dependents.let_go(job, 'approved')
end
lib.notes.work_off_own_notes()
return true

-- Asks a job to stop. One that can have no run ends at once, and an ended one stays as it is.
local job = lib.records.load(args.id)
if job then
  lib.seen.refuse_if_stale(job)
  lib.attempts.cancel(job, args.problem)
end

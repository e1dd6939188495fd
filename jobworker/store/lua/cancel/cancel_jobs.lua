-- Asks jobs to stop, passing over those that have ended, are gone, or have a newer attempt than was seen.
local asked = {}
for _, id in ipairs(args.ids) do
  local job = lib.records.load(id)
  if job and not lib.ENDED[job.state] and not (args.seen and lib.seen.is_stale(job, args.seen[id])) then
    lib.records.for_job(id, lib.attempts.cancel, job, args.problems[job.connection])
    asked[#asked + 1] = id
  end
end
return asked

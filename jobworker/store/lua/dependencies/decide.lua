-- Stores what a worker has made of a job's inputs. If they have changed since, the job is decided again.
local lane = lib.decisions.DECISIONS_LANE
if lib.notes.has_urgent_notes() then -- A retry may be on its way to this job.
  lib.dependents.work_off_notes(true)
  return
end
lib.lanes.unschedule(lane, args.id)

local function decide(job, decision)
  local is_current = decision and job.sequence == decision.sequence and job.generation == decision.generation
    and lib.dependents.is_as_seen(job, decision.seen)
  if not is_current then
    return lib.notes.add_note('job:' .. job.id, now)
  end
  job.decided, job.asked = true, digits(now_us)
  if decision.error then
    lib.attempts.end_attempt(job, 'failed', 'refused', decision.error)
  elseif decision.skip then
    lib.attempts.end_attempt(job, 'cancelled', 'skipped', decision.skip)
  elseif job.approval then
    lib.decisions.ask_a_person(job, decision.question or job.approval)
  else
    lib.dependents.let_go(job)
  end
end

local job = lib.records.load(args.id)
if job and job.deciding then
  lib.records.for_job(job.id, decide, job, args.decision)
end
lib.notes.work_off_own_notes()

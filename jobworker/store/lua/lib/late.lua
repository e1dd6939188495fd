-- A job that has not ended `warn_after` after its submit is late, and the sinks that ask for it are told once.

function M.set_late_timer(job)
  add_member(key.late_timers, digits(job.warn_at), job.id)
end

-- The caller saves the job.
function M.start_late_timer(job)
  job.late, job.warn_at = nil, job.warn_after and now + job.warn_after
  if job.warn_at then
    M.set_late_timer(job)
  end
end

function M.stop_late_timer(job)
  if job.warn_at then
    call('ZREM', key.late_timers, job.id)
  end
end

local function tell_of_late_job(job)
  job.late = true
  lib.records.save(job)
  if not is_past(job.warn_at) then -- Its schedule's `warn_at` has come first.
    M.stop_late_timer(job)
    job.warn_after = now - job.created_at
  end
  lib.outbox.add_event(job, 'late')
end

-- `id` is a job's or a workflow's.
function M.tell_if_unended(id)
  local job = lib.records.load(id)
  if job and not lib.ENDED[job.state] and not job.late then
    lib.records.for_job(id, tell_of_late_job, job)
  elseif not job and lib.workflows.has_workflow(id) then
    lib.workflow_events.tell_if_late(id)
  end
end

-- One chunk. Returns whether there may be more to do.
function M.find_late_jobs()
  local MOST = 100
  local ids = pop_due(key.late_timers, now, MOST)
  for _, id in ipairs(ids) do
    M.tell_if_unended(id) -- A damaged record may have ended without knowing of its timer.
  end
  return #ids == MOST
end

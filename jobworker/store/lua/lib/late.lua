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
  lib.outbox.add_event(job, 'late')
end

-- One chunk. Returns whether there may be more to do.
function M.find_late_jobs()
  local MOST = 100
  local ids = pop_due(key.late_timers, now, MOST)
  for _, id in ipairs(ids) do
    local job = lib.records.load(id)
    if job and not lib.ENDED[job.state] then -- A damaged record may have ended without knowing of its timer.
      lib.records.for_job(id, tell_of_late_job, job)
    end
  end
  return #ids == MOST
end

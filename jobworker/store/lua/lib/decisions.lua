-- Some jobs need a worker to read their inputs before they may join the queue. Until it has, such a job goes on
-- waiting, so one that is skipped takes no slot and makes no attempt. The items of this lane are their ids.
M.DECISIONS_LANE = 'continue:decisions'

function M.is_undecided(job)
  return (job.condition or job.when == 'failed' or job.approval) and not job.decided
end

-- For an undecided job that waits, and whose `after` is met.
function M.ask_for_decision(job)
  if job.question then
    return
  elseif not (job.after or job.condition) then -- There is nothing for a worker to read.
    return lib.approvals.ask(job, job.approval)
  end
  job.waits_for, job.deciding = job.approval and 'its question to be asked' or 'its condition to be checked', true
  lib.records.save(job)
  lib.lanes.schedule(M.DECISIONS_LANE, job.id, now)
end

-- Whether the records that a worker has read, and made something of, are still the same.
function M.is_as_seen(job, all_seen)
  for _, seen in ipairs(all_seen or {}) do
    local upstream = lib.records.load(seen.id)
    if upstream then
      lib.dependents.observe(job, upstream)
      if upstream.sequence ~= seen.sequence then
        return false
      end
    end
  end
  return true
end

-- A job with an `if`, `when: failed` or an `approval` is undecided until a worker has read its inputs, and a person
-- has answered its question. It goes on waiting meanwhile, so one that is skipped takes no slot and makes no
-- attempt. A decision counts only for the inputs that the job had at the time `asked`.

-- The items of this lane are the ids of the jobs that wait for a worker.
M.DECISIONS_LANE = 'continue:decisions'

function M.ask_a_person(job, question)
  job.question, job.asked = question, digits(now_us)
  job.waits_for, job.deciding, job.decided = 'an answer', nil, nil
  lib.jobs.change(job, 'queued', 'asks: ' .. question)
  lib.outbox.add_event(job, 'approval')
end

-- For an undecided job that waits, and whose `after` is met.
function M.ask_for_decision(job)
  if job.question then
    return
  elseif not (job.after or job.condition) then -- There is nothing for a worker to read.
    return M.ask_a_person(job, job.approval)
  end
  job.waits_for, job.deciding = job.approval and 'its question to be asked' or 'its condition to be checked', true
  lib.records.save(job)
  lib.lanes.schedule(M.DECISIONS_LANE, job.id, now)
end

function M.reject(job)
  lib.attempts.end_attempt(job, 'cancelled', 'rejected', 'rejected by ' .. (args.asked and args.asked.by or 'somebody'))
end

-- Takes the decision or the question back if this upstream job has moved since. That is done also for a retry
-- that leaves the jobs downstream alone, since a later attempt would read the new outputs. A run goes on.
function M.withdraw_if_outdated(job, upstream, standing)
  if standing ~= lib.upstream.PENDING and (upstream.stamp or upstream.generation or '') <= job.asked then
    return
  end
  job.asked, job.decided = nil, nil
  if job.items and not job.approval then -- Its `if` was about the list that it has.
    lib.records.save(job)
  elseif job.items or job.held_back then
    lib.fan_outs.drop_list(job)
  elseif job.state == 'queued' then
    lib.dependents.wait_again(job)
  elseif job.error_kind == 'skipped' or job.state == 'succeeded' and job.only_asks then
    lib.attempts.reopen(job, lib.dependents.RUNS_AGAIN)
  else
    lib.records.save(job)
  end
end

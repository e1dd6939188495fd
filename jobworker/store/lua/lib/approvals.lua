-- A job with an `approval` stays undecided until a person has answered its question, and waits outside the
-- queue. A yes counts only for the inputs that the job had when it asked.

-- For an undecided job that waits, and whose `after` is met.
function M.ask(job, question)
  job.question, job.asked = question, digits(now_us)
  job.waits_for, job.deciding, job.decided = 'an answer', nil, nil
  lib.jobs.change(job, 'queued', 'asks: ' .. question)
  lib.outbox.add_event(job, 'approval')
end

function M.reject(job)
  lib.attempts.end_attempt(job, 'cancelled', 'rejected', 'rejected by ' .. (args.asked and args.asked.by or 'somebody'))
end

-- Takes the question or its answer back if this upstream job has moved since. That is done also for a retry
-- that leaves the jobs downstream alone, since a later attempt would read the new outputs. A run goes on.
function M.withdraw_if_outdated(job, upstream, standing)
  if standing ~= lib.upstream.PENDING and (upstream.stamp or upstream.generation or '') <= job.asked then
    return
  end
  local note = 'an upstream job runs again'
  job.asked, job.decided = nil, nil
  if job.items_generation then -- It drops its list, and asks again before it reads another.
    lib.fan_outs.drop_list(job)
  elseif job.state == 'queued' then
    lib.jobs.withdraw(job)
    lib.slices.enqueue(job, job.ready_at and job.ready_at - now, note, job.slice)
  elseif job.state == 'succeeded' and job.only_asks then
    lib.attempts.reopen(job, note)
  else
    lib.records.save(job)
  end
end

-- A waiter is a Celery task's continuation. It is completed, through a lane, when its job ends.
local RESUME = 'resume:tasks'

-- The waiter takes a copy of the job, which may be retried or dropped before the lane gets to it.
local function release_waiter(task, job)
  local waiter = key.waiter .. task
  if call('EXISTS', waiter) == 1 and call('HSETNX', waiter, 'record', cjson.encode(job)) == 1 then
    call('HSET', waiter, 'spec', spec_of(job.id, job.slice) or '{}',
      'outputs', call('GET', key.outputs .. job.id) or '{}')
    schedule(RESUME, task, now)
  end
end

-- A task waits once, however often its message is delivered.
local function add_waiter(job, task, request, renew_in)
  if call('SADD', key.waiters .. job.id, task) == 0 or call('EXISTS', key.waiter .. task) == 1 then
    return
  end
  call('HSET', key.waiter .. task, 'job', job.id, 'request', request, 'step', 0)
  schedule(RESUME, task, now + renew_in)
  if ENDED[job.state] then
    release_waiter(task, job)
  end
end

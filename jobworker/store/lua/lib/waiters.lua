-- A waiter is a Celery task's continuation, or one call of a job's `on_end`. A lane completes it when its
-- job ends. An ending is a copy of the ended job, which may be retried or dropped before the lane gets to it.
-- A workflow's `on_end` goes the same way, with its head in place of a spec.
M.WAITER_LANE = 'resume:tasks'

local ON_END = 'on-end:'

function M.is_on_end(waiter)
  return string.sub(waiter, 1, #ON_END) == ON_END
end

-- Names a job at one of its changes. The order tells it from a dropped job that had the same id.
local function version_of(job)
  return job.id .. ':' .. job.order .. ':' .. digits(job.sequence)
end

function M.has_waited(job, task)
  return call('EXISTS', key.waiter .. task) == 1 or call('SISMEMBER', key.waiters .. job.id, task) == 1
    or call('SISMEMBER', key.completed .. job.id, task) == 1
end

-- Has `on_end`, if the job has one, wait for the ending that is being made.
local function add_on_end_waiter(job)
  if call('EXISTS', key.on_end .. job.id) == 1 then
    local waiter = ON_END .. version_of(job)
    call('HSET', key.waiter .. waiter, 'job', job.id, 'request', 'on_end', 'step', 0)
    call('SADD', key.waiters .. job.id, waiter)
  end
end

-- Notes in the record that a task is completed in `state`, since a retry by hand cannot take that back.
-- The caller saves the record.
function M.note_completed_task(job, state)
  local task = not job.completed_task and call('SRANDMEMBER', key.waiters .. job.id)
  if task then
    job.completed_task, job.completed_as = task, state
  end
end

-- Has the job's ending kept for `count` more waiters, and returns the key of the set that they belong in.
local function keep_ending(job, count)
  local ending = version_of(job)
  if call('HINCRBY', key.ending .. ending, 'waiters', count) == count then
    local spec = job.about and call('HGET', key.workflow .. job.id, 'head') or lib.slices.spec_of(job)
    call('HSET', key.ending .. ending, 'job', job.id, 'record', cjson.encode(job),
      'spec', spec or '{}', 'outputs', call('GET', key.outputs .. job.id) or '{}',
      'on_end', call('HGET', key.on_end .. job.id, 'signature') or '')
  end
  call('ZADD', key.endings, 'NX', digits(now), ending)
  arm_later(M.WAITER_LANE)
  return key.unclaimed .. ending
end

function M.leave_ending(ending)
  if call('HINCRBY', key.ending .. ending, 'waiters', -1) <= 0 then
    call('UNLINK', key.ending .. ending)
  end
end

-- Hands the waiters of a job that has just ended to the lane. The work is the same for any number of them.
function M.wake_waiters(job)
  add_on_end_waiter(job)
  local count = call('SCARD', key.waiters .. job.id)
  if count > 0 then
    call('RENAME', key.waiters .. job.id, keep_ending(job, count))
  end
end

-- A task waits once, however often its message is delivered.
function M.add_waiter(job, task, request, renew_in)
  if M.has_waited(job, task) then
    return
  end
  call('HSET', key.waiter .. task, 'job', job.id, 'request', request, 'step', 0)
  lib.lanes.schedule(M.WAITER_LANE, task, now + renew_in)
  if lib.ENDED[job.state] then
    job.completed_task, job.completed_as = task, job.state
    lib.records.save(job)
    call('SADD', keep_ending(job, 1), task)
  else
    call('SADD', key.waiters .. job.id, task)
    if job.completed_task then
      job.completed_task, job.completed_as = nil, nil
      lib.records.save(job)
    end
  end
end

-- The items of this lane are the ids of workflows with pages left, by when their producer counts as dead;
-- "late:<id>", by when a workflow is late; and "stop:<id>", by when a worker is to stop its steps.
M.WORKFLOWS_LANE = 'continue:workflows'

-- A workflow is in the first of these states that one of its jobs gives it, and else it has succeeded.
-- Its jobs are kept in a set by this rank, and not counted, so that noting one twice does no harm.
local WORKFLOW_STATES = {'running', 'failed', 'cancelled'}

-- The job's rank in its workflow's `unsuccessful`, or nil if it does not belong there.
function M.rank_of_step(job)
  return not lib.ENDED[job.state] and 1 or ({failed = 2, timed_out = 2, cancelled = 3})[lib.records.outcome_of(job)]
end

-- The state that the workflow's record should have.
function M.state_of_workflow(id)
  if call('HEXISTS', key.workflow .. id, 'next_page') == 1 then
    return 'running'
  end
  return WORKFLOW_STATES[first_score(key.unsuccessful .. id)] or 'succeeded'
end

local function clear_allowances(id)
  call('ZREM', key.due .. M.WORKFLOWS_LANE, 'late:' .. id, 'stop:' .. id)
  call('HDEL', key.workflow .. id, 'stop')
end

-- Gives the workflow its warn_after and its deadline as new, and takes back a request to stop.
local function renew_allowances(id)
  local workflow = key.workflow .. id
  clear_allowances(id)
  call('HDEL', workflow, 'late')
  call('HSET', workflow, 'begun_at', digits(now))
  local warn_after, deadline = unpack(call('HMGET', workflow, 'warn_after', 'deadline'))
  if tonumber(warn_after) then
    lib.lanes.schedule(M.WORKFLOWS_LANE, 'late:' .. id, now + warn_after)
  end
  if tonumber(deadline) then
    lib.lanes.schedule(M.WORKFLOWS_LANE, 'stop:' .. id, now + deadline)
  end
end

-- `why` is 'cancel' or 'deadline'. The caller stops the steps. If it dies, a worker does after `patience`.
function M.request_stop(id, why, patience)
  if not lib.ENDED[call('HGET', key.workflow .. id, 'state')] then
    call('HSET', key.workflow .. id, 'stop', why)
    lib.lanes.schedule(M.WORKFLOWS_LANE, 'stop:' .. id, now + patience)
  end
end

-- The one function that changes a workflow's state. `time` is when that came about.
function M.settle_workflow(id, time)
  local state = M.state_of_workflow(id)
  local was, needed = unpack(call('HMGET', key.workflow .. id, 'state', 'needed'))
  if state == was then
    return
  end
  call('HSET', key.workflow .. id, 'state', state, 'changed_at', digits(time))
  if state == 'running' then
    renew_allowances(id)
    if lib.ENDED[was] then
      call('HSET', key.workflow .. id, 'reopened_at', digits(now))
    end
  else
    clear_allowances(id)
    lib.workflow_events.tell_of_ending(id)
  end
  if needed then
    lib.notes.note_for_dependents(id, lib.ENDED[was] and lib.notes.URGENT or now)
  end
end

-- A workflow that is gone or damaged must not fail its jobs.
function M.has_workflow(id)
  return redis.pcall('HEXISTS', key.workflow .. id, 'created_at') == 1
end

function M.rank_step(workflow_id, job)
  local rank = M.rank_of_step(job)
  if rank then
    add_member(key.unsuccessful .. workflow_id, rank, job.id)
  else
    call('ZREM', key.unsuccessful .. workflow_id, job.id)
  end
end

-- A step's retry is one of its workflow, for the jobs that ran after that.
local function note_retry(job)
  local workflow = key.workflow .. job.workflow
  local stop, generation, needed = unpack(call('HMGET', workflow, 'stop', 'generation', 'needed'))
  call('HINCRBY', workflow, 'reopened', 1)
  if stop then
    renew_allowances(job.workflow)
  end
  if job.generation and job.generation > (generation or '') then
    call('HSET', workflow, 'generation', job.generation)
    if needed then
      lib.notes.note_for_dependents(job.workflow, lib.notes.URGENT)
    end
  end
end

-- Tells a job's workflow that the job is new, has ended or runs again.
function M.note_step(job, is_new)
  if not M.has_workflow(job.workflow) then
    return
  end
  M.rank_step(job.workflow, job)
  if not lib.ENDED[job.state] then
    add_member(key.steps .. job.workflow, job.order, job.id) -- It keeps its workflow from retention.
  end
  if is_new then
    return -- A workflow is running for as long as jobs are added to it.
  elseif not lib.ENDED[job.state] then
    note_retry(job)
  elseif job.needed and lib.notes.has_urgent_note(job.id) then
    -- The steps behind it are about to come back, so the workflow only seems to have ended.
    return lib.notes.add_note('workflow:' .. job.workflow, now)
  end
  M.settle_workflow(job.workflow, now)
end

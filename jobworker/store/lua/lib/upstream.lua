-- A job with `after` stays queued, outside the queue, until its upstream jobs have ended as it needs.
-- Its `after` set scores each of them by how it stands, so the set's first member decides.
-- A job that has ended is not done with while anything upstream of it is active. A success or a skip is then
-- PENDING. A bad ending is UNMET_EARLY: it cancels the jobs that need a success, but a clean-up waits on.
M.UNMET = 0
local UNMET_EARLY = 0.5
M.PENDING = 1
M.SKIPPED = 1.5
M.MET = 2

function M.is_upstream_active(job)
  local id = job.fired_id or job.id
  return job.after and (call('ZCOUNT', key.after .. id, UNMET_EARLY, M.PENDING) > 0
    or call('EXISTS', key.unlinked .. id) == 1)
end

-- Whether this step waits for what its workflow runs after, and not for other steps. That may never end, so a
-- clean-up must not wait for it, or neither a cancel nor a deadline could end the workflow.
local function is_first_step(job)
  local id = job.workflow and call('ZRANGE', key.after .. job.id, 0, 0)[1]
  local upstream = id and lib.records.load_or_salvage(id)
  return id and (upstream or {}).workflow ~= job.workflow
end

function M.standing_of(job)
  if not lib.ENDED[job.state] then
    return M.PENDING
  elseif M.is_upstream_active(job) then
    local ended_well = job.state == 'succeeded' or job.error_kind == 'skipped'
    return ended_well and M.PENDING or is_first_step(job) and M.UNMET or UNMET_EARLY
  end
  return job.state == 'succeeded' and M.MET or job.error_kind == 'skipped' and M.SKIPPED or M.UNMET
end

-- Leaves a note if the job no longer stands as its dependents were last told.
function M.note_standing(job)
  local standing, was = M.standing_of(job), tonumber((call('ZSCORE', key.linked, job.id)))
  if standing ~= was then
    call('ZADD', key.linked, standing, job.id)
    lib.notes.note_for_dependents(job.id, (standing == M.PENDING or was == M.UNMET or was == M.SKIPPED) and lib.notes.URGENT or now)
  end
end

-- A generation names one retry by hand, and is later than every job and every retry so far. It is handed
-- down from job to job, and each that gets a later one than it has drops its result.
function M.new_generation()
  local generation = digits(math.max(now_us, tonumber(call('GET', key.order) or 0)) + 1)
  call('SET', key.order, generation)
  return generation
end

-- The caller saves the job.
function M.set_generation(job, generation)
  job.generation = generation
  if job.needed then
    lib.notes.note_for_dependents(job.id, lib.notes.URGENT)
  end
end

-- How the job's `after` stands as a whole, and the id of the upstream job that decides it.
function M.verdict_of(job)
  local id, score = unpack(call('ZRANGE', key.after .. job.id, 0, 0, 'WITHSCORES'))
  local standing = tonumber(score) or M.MET
  if standing > M.PENDING and call('EXISTS', key.unlinked .. job.id) == 1 then
    return M.PENDING
  end
  return standing == UNMET_EARLY and M.UNMET or standing, id
end

-- See decisions.lua.
function M.is_undecided(job)
  return (job.condition or job.when == 'failed' or job.approval) and not job.decided
end

-- Has a job that is being queued wait, unless its `after` is met. Returns whether it waits.
function M.begin_waiting(job, delay)
  call('DEL', key.filled .. job.id)
  local is_met = M.verdict_of(job) == M.MET
  job.decided, job.deciding = is_met and job.decided or nil, nil
  if is_met and not M.is_undecided(job) then
    job.waits_for, job.later_delay = nil, nil
    return false
  end
  job.waits_for, job.ready_at, job.slice_ends = 'the jobs in its `after`', nil, nil
  job.later_delay = delay and delay > 0 and delay or job.later_delay
  call('SADD', key.waiting .. job.connection, job.id)
  lib.notes.add_note('job:' .. job.id, now)
  return true
end

function M.stop_waiting(job)
  if job.waits_for then
    call('SREM', key.waiting .. job.connection, job.id)
    job.waits_for, job.deciding, job.held_back, job.question = nil, nil, nil, nil
  end
end

-- Keeps what a new job runs after. `pages` are lists of ids as JSON, which are linked one at a time.
function M.set_upstream(id, pages, names)
  call('UNLINK', key.after .. id, key.unlinked .. id, key.after_names .. id, key.filled .. id)
  if pages then
    call('RPUSH', key.unlinked .. id, unpack(pages))
    call('SET', key.after_names .. id, names)
    call('ZADD', key.linked, 'NX', M.PENDING, id)
  end
end

-- Works off the notes of notes.lua, a bounded number of dependents in each script. A note says only which
-- job to look at, so one that is repeated or late does no harm.
local LINKS_A_SCRIPT = 200

-- Notes in a dependent's `after` how one upstream job stands. One that is gone stays as it was last seen.
-- A clean-up waits for every ending. If its `when` is 'failed', a worker then looks for a failure.
function M.observe(job, upstream)
  local standing = lib.upstream.standing_of(upstream)
  if lib.IS_CLEAN_UP[job.when] and standing < lib.upstream.PENDING then
    standing = standing == lib.upstream.UNMET and lib.upstream.MET or lib.upstream.PENDING
  elseif standing == lib.upstream.SKIPPED and (lib.IS_CLEAN_UP[job.when] or job.when == 'none_failed') then
    standing = lib.upstream.MET
  end
  call('ZADD', key.after .. job.id, standing, upstream.id)
  return standing
end

-- Reads the first few upstream jobs afresh, since their notes may be waiting, or may never have been written.
local function fresh_verdict(job)
  for _, id in ipairs(call('ZRANGE', key.after .. job.id, 0, 19)) do
    local upstream = lib.awaited.load(id)
    if upstream then
      M.observe(job, upstream)
    end
  end
  return lib.upstream.verdict_of(job)
end

-- Whether the job's `after` is still met, and the records that a worker has made something of are still the same.
function M.is_as_seen(job, all_seen)
  for _, seen in ipairs(all_seen or {}) do
    local upstream = lib.records.load(seen.id)
    if upstream then
      M.observe(job, upstream)
      if upstream.sequence ~= seen.sequence then
        return false
      end
    end
  end
  return fresh_verdict(job) == lib.upstream.MET
end

-- Whether a retry by hand would only end the job again, for the same job upstream.
function M.is_blocked(job)
  if job.item_of and not lib.items.step_that_wants(job) then
    return true
  end
  local verdict = ({upstream = lib.upstream.UNMET, skipped = lib.upstream.SKIPPED})[job.error_kind]
  return verdict and fresh_verdict(job) == verdict
end

-- Whether a job would have ended badly also in any stretch of time that Redis has forgotten.
local function was_bound_to_fail(job)
  return job and (job.error_kind == 'remote' or job.never_ready)
end

local function name_and_state(id, dependent)
  local job = lib.awaited.load(id)
  if job and job.about then
    return lib.awaited.title_of(job, dependent), lib.records.outcome_of(job)
  end
  local name = job and (job.step or job.name)
  return name and name .. ' (job ' .. id .. ')' or 'job ' .. id, job and lib.records.outcome_of(job)
end

local function upstream_error(id, dependent)
  local name, state = name_and_state(id, dependent)
  return name .. (state and ' ended as ' .. state or ' is no longer stored')
end

local function say_what_it_waits_for(job, id)
  local others = call('ZCOUNT', key.after .. job.id, lib.upstream.PENDING, lib.upstream.PENDING) - 1
  local name, state = name_and_state(id, job)
  job.deciding = nil
  job.waits_for = ((lib.ENDED[state] or state == 'skipped') and 'what runs before ' or '') .. name
    .. (others > 0 and ' and ' .. digits(others) .. ' more' or '')
  lib.records.save(job)
end

M.RUNS_AGAIN = 'an upstream job runs again'

-- For a queued job. It keeps what is left of its delay.
function M.wait_again(job)
  lib.jobs.withdraw(job)
  lib.slices.enqueue(job, job.ready_at and job.ready_at - now, M.RUNS_AGAIN, job.slice)
end

-- Whether a retry upstream runs this job again. One that somebody cancelled stays so, and none is started
-- beside a run that may be alive.
function M.has_result_to_replace(job)
  if job.item_of then -- Its step makes new items.
    return false
  elseif not lib.ENDED[job.state] then
    return (job.state ~= 'queued' or job.items ~= nil) and job.stop ~= 'cancel'
  end
  return job.state == 'succeeded' -- Left as it is, it would pass its old result on.
    or job.error_kind == 'skipped' or job.error_kind == 'rejected'
    or job.state ~= 'cancelled' and not lib.attempts.GIVEN_UP[job.error_kind] and (job.open_lookups or 0) == 0
end

-- If the upstream job has a later generation, drops what the job has made of its old input, and hands that on.
local function catch_up(job, upstream)
  local generation = upstream.generation
  if generation and job.fans_out then
    lib.fan_outs.catch_up(job, generation)
  end
  if not generation or generation <= (job.generation or job.order) then
    return
  end
  lib.upstream.set_generation(job, generation)
  job.decided = nil
  if job.state == 'queued' then
    job.repair_of, job.must_repair = nil, nil -- A repair would go on with the old input.
    return lib.records.save(job)
  end
  job.stale = job.stale or lib.clean_ups.stale_from(generation)
  if lib.ENDED[job.state] and M.has_result_to_replace(job) then
    return lib.attempts.reopen(job, M.RUNS_AGAIN)
  elseif lib.ENDED[job.state] then
    return lib.records.save(job)
  end
  if lib.IS_CLEAN_UP[job.when] then
    lib.clean_ups.note_stale_clean_up(job)
  end
  if job.stop ~= 'cancel' then
    lib.attempts.renew_allowances(job)
    lib.jobs.set_timer(job)
    job.stop = nil -- A timeout that is under way would end the job, where it is to run again.
  end
  lib.records.save(job)
  lib.attempts.request_stop(job, 'upstream')
end

function M.let_go(job, note)
  lib.jobs.withdraw(job)
  lib.slices.enqueue(job, job.later_delay or job.after_delay, note or 'its upstream jobs have ended', job.slice)
end

-- Whether a job that ended with no run still has its reason.
local function stays_ended(job, verdict)
  if job.error_kind == 'skipped' then
    return verdict == (job.decided and lib.upstream.MET or lib.upstream.SKIPPED)
  end
  return job.error_kind ~= 'upstream' or verdict == lib.upstream.UNMET
end

-- Moves a dependent to where its `after` says that it belongs. An attempt that has begun is left to go on.
local function settle(job)
  local verdict, id = lib.upstream.verdict_of(job)
  local is_undecided = verdict == lib.upstream.MET and lib.upstream.is_undecided(job)
  if job.held_back or job.item_of and lib.ENDED[job.state] and not lib.items.may_come_back(job) then
    return
  elseif lib.ENDED[job.state] and not stays_ended(job, verdict) then
    lib.attempts.reopen(job, M.RUNS_AGAIN)
  elseif job.state ~= 'queued' then
    return job.needed and lib.upstream.note_standing(job)
  elseif verdict == lib.upstream.UNMET then
    job.never_ready = job.waits_for and was_bound_to_fail(lib.records.load(id)) or nil
    lib.attempts.end_attempt(job, 'cancelled', 'upstream', upstream_error(id, job))
  elseif verdict == lib.upstream.SKIPPED then
    job.decided = nil
    lib.attempts.end_attempt(job, 'cancelled', 'skipped', name_and_state(id, job) .. ' was skipped')
  elseif is_undecided and job.waits_for then
    lib.decisions.ask_for_decision(job)
  elseif verdict == lib.upstream.MET and job.waits_for then
    M.let_go(job)
  elseif (is_undecided or verdict == lib.upstream.PENDING) and not job.waits_for then
    M.wait_again(job)
  elseif verdict == lib.upstream.PENDING and id then
    say_what_it_waits_for(job, id)
  end
end

local function link(job, id)
  local upstream, damaged = lib.awaited.load(id)
  if upstream then
    M.observe(job, upstream)
    catch_up(job, upstream)
    lib.awaited.mark_needed(upstream)
  elseif damaged then
    call('ZADD', key.after .. job.id, lib.upstream.PENDING, id)
    call('ZADD', key.linked, 'NX', lib.upstream.PENDING, id)
  else
    local standing = lib.IS_CLEAN_UP[job.when] and lib.upstream.MET or lib.upstream.UNMET
    return call('ZADD', key.after .. job.id, standing, id)
  end
  call('ZADD', key.behind .. id, job.order, job.id)
end

-- Links one more page of a dependent's upstream jobs, and settles it after the last. Returns how many.
local function look_at(id)
  local job = lib.records.load(id)
  local page = job and call('LINDEX', key.unlinked .. id, 0)
  local ids = page and cjson.decode(page) or {}
  for _, upstream_id in ipairs(ids) do
    link(job, upstream_id)
  end
  if page then
    call('LPOP', key.unlinked .. id)
  end
  if page and call('EXISTS', key.unlinked .. id) == 1 then
    lib.notes.add_note('job:' .. id, now)
  elseif job then
    settle(job)
  end
  return #ids
end

local function tell(job, upstream)
  local was = call('ZSCORE', key.after .. job.id, upstream.id)
  if not was then -- A rerun has given it another `after`.
    return
  end
  local standing = M.observe(job, upstream)
  catch_up(job, upstream)
  if job.asked then
    lib.decisions.withdraw_if_outdated(job, upstream, standing)
  end
  settle(job)
  -- Its error may name this job, which runs again, while another still keeps it from coming back.
  if job.error_kind == 'upstream' and tonumber(was) < lib.upstream.PENDING and standing >= lib.upstream.PENDING then
    job.error = upstream_error(select(2, lib.upstream.verdict_of(job)), job)
    lib.records.save(job)
  end
end

-- Tells up to `limit` more of a job's dependents how it stands. Returns how many.
local function tell_dependents(id, limit, noted_at)
  local upstream, cursor = lib.awaited.load(id), call('HGET', key.note_cursors, id) or '-inf'
  if upstream and upstream.about ~= 'time' and not upstream.workflow and cursor == '-inf' then
    lib.awaited.note_time(upstream.schedule, upstream.scheduled_at, noted_at)
  end
  local page = upstream
    and call('ZRANGEBYSCORE', key.behind .. id, '(' .. cursor, '+inf', 'WITHSCORES', 'LIMIT', 0, limit) or {}
  if #page == 2 * limit then
    call('HSET', key.note_cursors, id, digits(tonumber(page[#page])))
    lib.notes.add_note('behind:' .. id, noted_at)
  else
    call('HDEL', key.note_cursors, id)
  end
  for i = 1, #page, 2 do
    local job = lib.records.load(page[i])
    if job then
      lib.records.for_job(job.id, tell, job, upstream)
    end
  end
  return #page / 2
end

local function settle_workflow(id)
  if lib.workflows.has_workflow(id) then
    lib.workflows.settle_workflow(id, now)
  end
end

local function tend_items(...)
  return lib.fan_outs.tend(...)
end

local WORK = {step = tend_items, job = look_at, behind = tell_dependents, workflow = settle_workflow}

-- Returns whether notes may be left.
function M.work_off_notes(only_urgent)
  args.asked = nil -- What follows from a change is the engine's doing, whichever script gets to it.
  local room = LINKS_A_SCRIPT
  while room > 0 do
    if only_urgent and not lib.notes.has_urgent_notes() then
      return false
    end
    local item, noted_at = unpack(call('ZPOPMIN', key.due .. lib.notes.DEPENDENTS_LANE))
    if not item then
      return false
    end
    local kind, id = string.match(item, '^(%a+):(.+)$')
    local done = lib.records.for_job(id, WORK[kind], id, room, tonumber(noted_at))
    room = room - math.max(done or 0, 1)
  end
  return true
end

function M.forget_links(id)
  lib.upstream.set_upstream(id)
  call('UNLINK', key.behind .. id)
  call('ZREM', key.linked, id)
end

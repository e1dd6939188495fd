-- A step with for_each has no run. When its wait is over, a worker reads its list and makes a job of each
-- item. The step stays queued until they have all ended. The note "step:<id>" has it tend some of them.

-- The items of this lane are steps whose list is to be read, items made, or results gathered.
M.FAN_OUTS_LANE = 'continue:fan-outs'

function M.note(id, time)
  lib.notes.add_note('step:' .. id, time)
end

function M.ask_a_worker(step, delay)
  lib.lanes.schedule(M.FAN_OUTS_LANE, step.id, now + (delay or 0))
end

-- Has a step or an item wait outside the queue for the rest of its fan-out.
function M.hold_back(job, what)
  job.held_back, job.waits_for, job.ready_at, job.slice_ends = true, what, nil, nil
  call('SADD', key.waiting .. job.connection, job.id)
end

-- For a step whose wait is over. It notes its generation, since any later one makes its items old.
function M.begin(step, delay)
  call('UNLINK', key.items .. step.id)
  step.items_generation, step.retries_items = step.generation or step.order, nil
  M.hold_back(step, (delay or 0) > 0 and 'its delay' or 'its items to be made')
  M.ask_a_worker(step, delay)
end

-- For a step that has its list. Its items wait for their `after` themselves.
function M.go_on(step)
  step.submitted_at, step.started_at = now, now
  M.hold_back(step, 'its items to end')
  M.ask_a_worker(step)
  M.note(step.id, step.retries_items and lib.notes.URGENT or now)
end

-- A retry by hand runs the items that ended badly. If the step has succeeded, it begins afresh.
function M.note_retry(step)
  step.items = step.state ~= 'succeeded' and step.items or nil
  step.retries_items = step.items and true
end

function M.catch_up(step, generation)
  if step.items_generation and generation > step.items_generation then
    M.drop_list(step)
  end
end

-- For a step whose input has changed. Its items are stopped before it waits again.
function M.drop_list(step)
  step.items, step.items_generation = nil, nil
  if step.held_back and step.stop ~= 'cancel' then
    step.stop, step.waits_for = nil, 'its old items to stop'
    lib.attempts.renew_allowances(step)
    lib.jobs.set_timer(step)
  end
  lib.records.save(step)
  M.note(step.id, lib.notes.URGENT)
end

-- Only a step that is abandoned ends before its items.
function M.note_ending(step)
  lib.lanes.unschedule(M.FAN_OUTS_LANE, step.id)
  if lib.items.are_active(step.id) then
    M.note(step.id, lib.notes.URGENT)
  end
end

-- What a worker is to do for the step: 'read', 'make', 'gather', or nil.
function M.work_for(step)
  if not (step.held_back and step.items_generation) or step.stop then
    return nil
  elseif not step.items then
    return 'read'
  elseif call('ZCARD', key.items .. step.id) < step.items then
    return 'make'
  end
  return lib.items.count(step.id, 'succeeded') == step.items and 'gather' or nil
end

-- Whether a page of new items, from this one on, may be stored. A page after one that was refused would
-- leave a gap.
function M.takes_page(item)
  local step = lib.items.step_that_wants(item)
  if step and M.work_for(step) == 'make' then
    M.ask_a_worker(step)
    return item.index <= call('ZCARD', key.items .. step.id)
  end
end

-- Ends the step as its worst item did. A run that may be alive makes that true of the step too.
local function end_badly(step)
  local id
  for _, group in ipairs({'given_up', 'gone', 'failed', 'timed_out', 'cancelled'}) do
    id = id or lib.items.first(step.id, 1, group)[1]
  end
  local item = lib.records.load(id) or {}
  local state, kind = item.state == 'cancelled' and 'cancelled' or 'failed', 'items'
  if lib.attempts.GIVEN_UP[item.error_kind] then
    kind = item.error_kind
  elseif state == 'cancelled' and lib.upstream.verdict_of(step) == lib.upstream.UNMET then
    kind = 'upstream'
  end
  local problem = digits(lib.items.count(step.id, 'cancelled', 'gone')) .. ' of '
    .. digits(call('ZCARD', key.items .. step.id)) .. ' items did not succeed. '
    .. (item.step or 'An item') .. ' (job ' .. id .. '): ' .. (item.error or 'its record is damaged or gone')
  lib.attempts.end_attempt(step, state, kind, problem, false, item.error_code)
end

-- Does `work` for the first items of these groups, and notes the step again at `time` if there may be more.
local function for_items(id, limit, first, last, time, work)
  local ids = lib.items.first(id, limit, first, last)
  for _, item_id in ipairs(ids) do
    lib.items.for_item(id, item_id, work)
  end
  if #ids == limit then
    M.note(id, time)
  end
  return #ids
end

local function stop_items(id, step, limit)
  local why = step and step.stop == 'deadline' and 'its step passed its deadline'
    or step and not step.items and 'a job upstream of its step was retried' or 'its step was stopped'
  local count = for_items(id, limit, 'held_back', 'running', lib.notes.URGENT, function(item)
    lib.attempts.request_stop(item, 'cancel', why)
  end)
  if not step or lib.ENDED[step.state] or lib.items.are_active(id) then
    return count
  elseif lib.items.count(id, 'given_up') > 0 then -- No new item may start beside that run.
    end_badly(step)
  elseif step.stop then
    lib.attempts.end_stopped(step)
  else
    lib.jobs.withdraw(step)
    lib.slices.enqueue(step, step.after_delay, lib.dependents.RUNS_AGAIN)
  end
  return count
end

-- No item is let go meanwhile, so none can fail again and be retried twice.
local function retry_items(step, limit)
  local count = for_items(step.id, limit, 'cancelled', 'given_up', lib.notes.URGENT, function(item)
    if lib.ENDED[item.state] then
      item.caller = step.caller
      lib.attempts.retry_by_hand(item)
    end
  end)
  if count < limit then
    step = lib.records.load(step.id) -- Each item has changed it.
    step.retries_items = nil
    lib.records.save(step)
    M.note(step.id, now)
  end
  return count
end

local function let_items_go(step, limit)
  limit = math.min(limit, (step.max_active or math.huge) - lib.items.count(step.id, 'queued', 'stopping'))
  return limit < 1 and 0 or for_items(step.id, limit, 'held_back', 'held_back', now, function(item)
    if item.held_back then
      local delay = item.later_delay
      item.later_delay, item.generation = nil, step.generation -- By this it waits for a clean-up to stop.
      lib.jobs.withdraw(item)
      lib.slices.enqueue(item, delay, 'its turn has come', item.slice)
    end
  end)
end

-- Stopping an item costs several times as much as telling a dependent, and a script may have done much before.
local LINKS_AN_ITEM = 8

-- Stops, retries or lets go as many items as `room` links are worth, and ends the step after its last item.
-- Returns how much of the room it has used.
function M.tend(id, room)
  local step, problem = lib.records.load(id)
  local limit, is_damaged = math.ceil(room / LINKS_AN_ITEM), not step and problem
  if is_damaged or step and not (step.held_back or step.stop or lib.ENDED[step.state]) then
    return 0
  elseif not step or lib.ENDED[step.state] or step.stop or not step.items_generation then
    return LINKS_AN_ITEM * stop_items(id, step, limit)
  elseif step.retries_items then
    return LINKS_AN_ITEM * retry_items(step, limit)
  end
  local count, work = let_items_go(step, limit), M.work_for(step)
  if work == 'gather' then
    M.ask_a_worker(step)
  elseif not work and not lib.items.are_active(id) then
    end_badly(step)
  end
  return LINKS_AN_ITEM * count
end

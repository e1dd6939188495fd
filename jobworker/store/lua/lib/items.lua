-- The items of a step with for_each. Its set scores each by its group and then its index, so one command
-- counts a group or gives its first items. fan_outs.lua has what the step does with them.
local GROUPS = {
  held_back = 0, queued = 1, submitting = 2, starting = 3, running = 4, stopping = 5,
  succeeded = 6, cancelled = 7, timed_out = 8, failed = 9, given_up = 10, gone = 11,
}
local GROUP_SIZE = 1000000

-- The last group of a state that has several.
local LAST_GROUPS = {running = 'stopping', failed = 'gone'}

local function range(first, last)
  return digits(GROUPS[first] * GROUP_SIZE), digits((GROUPS[last or first] + 1) * GROUP_SIZE - 1)
end

local function groups_of(state)
  return state == 'queued' and 'held_back' or state, LAST_GROUPS[state] or state
end

function M.count(step_id, first, last)
  return call('ZCOUNT', key.items .. step_id, range(first, last))
end

function M.first(step_id, limit, first, last, offset)
  local min, max = range(first, last)
  return call('ZRANGEBYSCORE', key.items .. step_id, min, max, 'LIMIT', offset or 0, limit)
end

function M.in_state(step_id, state, offset, limit)
  local first, last = groups_of(state)
  return M.first(step_id, limit, first, last, offset)
end

function M.counts(step_id)
  local counts = {}
  for _, state in ipairs(lib.STATES) do
    local count = M.count(step_id, groups_of(state))
    counts[state] = count > 0 and count or nil
  end
  return counts
end

function M.are_active(step_id)
  return M.count(step_id, 'held_back', 'stopping') > 0
end

function M.score_of(item)
  local group = item.held_back and 'held_back' or item.state
  if not lib.ENDED[item.state] and item.stop == 'cancel' then
    group = 'stopping'
  elseif item.state == 'failed' and lib.attempts.GIVEN_UP[item.error_kind] then
    group = 'given_up'
  end
  return GROUPS[group] * GROUP_SIZE + item.index
end

-- An item of an earlier list is in no set, and stays out.
function M.rank(item)
  call('ZADD', key.items .. item.item_of, 'XX', digits(M.score_of(item)), item.id)
end

-- Does one item's part of its step's work. An item that cannot be read or changed counts as failed, since
-- the step would else come back to it for ever.
function M.for_item(step_id, id, work)
  local item = lib.records.load(id)
  local is_done = item and item.item_of and lib.records.for_job(id, function()
    work(item)
    M.rank(item)
    return true
  end)
  if not is_done then
    call('ZADD', key.items .. step_id, digits(GROUPS.gone * GROUP_SIZE), id)
  end
end

-- Tells an item's step of its change from the state `was`.
function M.note_change(item, was)
  if was then
    M.rank(item)
  else
    add_member(key.items .. item.item_of, digits(M.score_of(item)), item.id)
  end
  if item.held_back or lib.ENDED[item.state] then
    lib.fan_outs.note(item.item_of, now)
  end
end

-- The item's step, unless that is being stopped, or has dropped the list that the item came from.
function M.step_that_wants(item)
  local step = lib.records.load(item.item_of)
  local is_current = step and step.items and step.batch == item.batch
  return is_current and (lib.ENDED[step.state] or not step.stop) and step or nil
end

-- Only a retry by hand takes an item's step out of its ending.
function M.may_come_back(item)
  local step = M.step_that_wants(item)
  return step and not lib.ENDED[step.state]
end

-- What came after the step has used this item's result, so a retry of the item is one of the step too.
local function reopen_step(item)
  local step = M.step_that_wants(item)
  if not step then
    return
  end
  if item.generation and item.generation > (step.generation or step.order) then
    lib.upstream.set_generation(step, item.generation)
  end
  step.items_retried = (step.items_retried or 0) + 1
  if lib.ENDED[step.state] then
    return lib.attempts.reopen(step, 'an item runs again')
  end
  lib.records.save(step)
end

-- Has an item that is new or runs again wait until its step lets it go. Returns whether it waits.
function M.hold(item, delay)
  if item.state and not lib.ENDED[item.state] then
    return false
  end
  if item.state then
    call('DEL', key.filled .. item.id)
    reopen_step(item)
  elseif item.after then
    lib.notes.add_note('job:' .. item.id, now)
  end
  item.later_delay = delay and delay > 0 and delay or nil
  lib.fan_outs.hold_back(item, "its turn among its step's items")
  return true
end

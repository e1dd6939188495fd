-- The items of this lane are notes. "behind:<id>" asks to tell a job's dependents how it stands now,
-- "job:<id>" to look at one dependent, and "workflow:<id>" to settle one. They are worked off in dependents.lua.
M.DEPENDENTS_LANE = 'continue:dependents'

local notes = {added = false}

function M.add_note(item, time)
  call('ZADD', key.due .. M.DEPENDENTS_LANE, 'LT', digits(time), item)
  notes.added = true
  arm_later(M.DEPENDENTS_LANE)
end

-- A note that takes an ending back is urgent. It goes ahead of all others, and no dependent starts while
-- there is one, since it may be on its way to that dependent.
M.URGENT = 0

function M.has_urgent_notes()
  return first_score(key.due .. M.DEPENDENTS_LANE) == M.URGENT
end

function M.has_urgent_note(id)
  return tonumber((call('ZSCORE', key.due .. M.DEPENDENTS_LANE, 'behind:' .. id))) == M.URGENT
end

function M.note_for_dependents(id, time)
  call('HDEL', key.note_cursors, id)
  M.add_note('behind:' .. id, time)
end

-- A script that has ended or queued a job calls this last, so that the next step needs no turn in between.
function M.work_off_own_notes()
  if notes.added then
    flush_batch()
    lib.dependents.work_off_notes()
  end
end

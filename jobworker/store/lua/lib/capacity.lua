-- How many more jobs a connection may start, and when.

function M.slots_in_use(connection)
  local index = key.index .. connection
  return call('ZCARD', index .. ':submitting') + call('ZCARD', index .. ':starting')
    + call('ZCARD', index .. ':running')
end

function M.may_start_any(connection)
  return not lib.rules.is_paused(connection) and not (lib.rules.rules_of(connection) and lib.rules.is_rebuilding())
end

-- The slots that are neither in use nor promised to admitted jobs. It is negative after max_active was lowered.
function M.spare_slots(connection)
  local promised = lib.rules.rules_of(connection) and call('ZCARD', key.admitted .. connection) or 0
  return (lib.rules.size_of(connection) or math.huge) - M.slots_in_use(connection) - promised
end

function M.free_slots(connection)
  return M.may_start_any(connection) and math.max(M.spare_slots(connection), 0) or 0
end

-- When the connection's submit lane next has a job to start, or work towards that; or nil.
function M.next_start(connection)
  local queue, delayed = key.queue .. connection, key.delayed .. connection
  if not lib.rules.rules_of(connection) then
    local time = call('EXISTS', queue) == 1 and now or first_score(delayed)
    return time and M.free_slots(connection) > 0 and time or nil
  elseif lib.rules.is_rebuilding() then
    return nil
  end
  local is_admitted = call('EXISTS', key.admitted .. connection) == 1 and not lib.rules.is_paused(connection)
  local has_a_slot = lib.rankings.has_waiting_lines(connection) and M.free_slots(connection) > 0
  return (is_admitted or has_a_slot or call('EXISTS', queue, key.freed) > 0) and now or first_score(delayed)
end

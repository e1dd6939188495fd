-- What the store's inspection checks and mends of a step with for_each, and of its items.

-- A step has a reason if a worker or a note is to come, or an item of it will leave one when it ends.
function M.waits_with_reason(job)
  local id = job.item_of or job.id
  if call('ZSCORE', key.due .. lib.notes.DEPENDENTS_LANE, 'step:' .. id)
      or call('ZSCORE', key.due .. lib.fan_outs.FAN_OUTS_LANE, id) then
    return true
  elseif job.item_of then
    return lib.items.may_come_back(job)
  end
  local item = lib.records.load_or_salvage(lib.items.first(id, 1, 'queued', 'stopping')[1] or '')
  return item and not lib.ENDED[item.state]
end

function M.put_back(job)
  call('SADD', key.waiting .. job.connection, job.id)
  if job.fans_out then
    for _, id in ipairs(lib.items.first(job.id, 100, 'queued', 'stopping')) do
      lib.items.for_item(job.id, id, tostring)
    end
    lib.fan_outs.ask_a_worker(job)
  end
  lib.fan_outs.note(job.item_of or job.id, now)
end

function M.is_misranked(item)
  return lib.items.step_that_wants(item)
    and tonumber((call('ZSCORE', key.items .. item.item_of, item.id))) ~= lib.items.score_of(item)
end

function M.rank_afresh(item)
  lib.items.note_change(item)
end

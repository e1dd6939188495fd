-- One list of changes serves every sink, so that a producer need not know of any. Changes are numbered
-- from 0. A sink also has a replay list, numbered by itself, which is sent first: the changes that it is to be
-- sent again.

-- The number of the first change in the outbox, and the number past its last.
function M.outbox_bounds()
  local head = tonumber(call('GET', key.outbox_head) or 0)
  return head, head + call('LLEN', key.outbox)
end

-- Tells the sinks that ask for it of something that is no change of a job. The record itself is left as it is.
function M.add_event(record, event)
  local copy = {}
  for field, value in pairs(record) do
    copy[field] = value
  end
  copy.event, copy.changed_at, copy.stamp = event, now, digits(now_us)
  changes[#changes + 1] = cjson.encode(copy)
end

function M.backlog(sink)
  local _, tail = M.outbox_bounds()
  local cursor = tonumber(call('HGET', key.lane .. 'deliver:' .. sink, 'cursor') or tail)
  return tail - cursor + call('LLEN', key.replay .. sink)
end

-- One list of changes serves every sink, so that a producer need not know of any.
local function outbox_bounds()
  local head = tonumber(call('GET', key.outbox_head) or 0)
  return head, head + call('LLEN', key.outbox)
end

local function backlog(sink)
  local _, tail = outbox_bounds()
  local cursor = tonumber(call('HGET', key.lane .. 'deliver:' .. sink, 'cursor') or tail)
  return tail - cursor + call('LLEN', key.replay .. sink)
end

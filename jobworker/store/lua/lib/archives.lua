-- An archive is a sink that keeps jobs for longer than Redis does. Retention waits for it, and it is sent a copy of
-- every stored job: when it is new, and after it has lost changes to its max_backlog.

-- At a tick of 2 s, a copy of a million jobs takes about an hour.
local JOBS_A_KICK = 500

function M.begin_copy(sink)
  call('HSET', key.lane .. 'deliver:' .. sink, 'copy_from', '-')
end

local function line_up_copies(sink, limit)
  local state = key.lane .. 'deliver:' .. sink
  local first = limit > 0 and call('HGET', state, 'copy_from')
  if not first then
    return
  end
  local ids = call('ZRANGEBYLEX', key.ids, first, '+', 'LIMIT', 0, limit)
  for _, id in ipairs(ids) do
    local text = redis.pcall('GET', key.job .. id)
    if type(text) == 'string' then
      call('RPUSH', key.replay .. sink, text)
    end
  end
  if #ids == limit then
    call('HSET', state, 'copy_from', '(' .. ids[#ids])
  else
    call('HDEL', state, 'copy_from')
  end
end

-- Goes on with the copy. Returns the time from which the archive may lack a job's ending.
function M.tend(sink, cursor, max_backlog)
  local head, tail = lib.outbox.outbox_bounds()
  if call('EXISTS', key.replay .. sink) == 0 then -- Half of the room is left to new changes.
    line_up_copies(sink, math.min(JOBS_A_KICK, math.floor((max_backlog - (tail - cursor)) / 2)))
  end
  if call('EXISTS', key.replay .. sink) == 1 then
    return 0 -- These may be of any age.
  elseif cursor >= tail then
    return now
  end
  return (lib.records.decode(call('LINDEX', key.outbox, digits(cursor - head))) or {}).changed_at or 0
end

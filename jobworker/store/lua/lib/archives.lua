-- An archive is a sink that keeps the jobs and the audit trail for longer than Redis does. Retention waits for it.
-- It is sent a copy of both when it is new, and after it has lost changes to its max_backlog.

-- At a tick of 2 s, a copy of a million jobs takes about an hour.
local COPIES_A_KICK = 500

function M.begin_copy(sink)
  call('HSET', key.lane .. 'deliver:' .. sink, 'actions_from', '-inf', 'jobs_from', '-')
end

-- Each of these two reads a page from `first` on. It returns the ids, and the records to send.
local function read_actions(first, limit)
  local found = call('ZRANGEBYSCORE', key.audit, first, '+inf', 'WITHSCORES', 'LIMIT', 0, limit)
  local ids, records = {}, {}
  for i = 1, #found, 2 do
    ids[#ids + 1] = digits(tonumber(found[i + 1]))
    records[#ids] = lib.audit.as_record(ids[#ids], found[i])
  end
  return ids, records
end

local function read_jobs(first, limit)
  local ids, records = call('ZRANGEBYLEX', key.ids, first, '+', 'LIMIT', 0, limit), {}
  for _, id in ipairs(ids) do
    local text = redis.pcall('GET', key.job .. id)
    records[#records + 1] = type(text) == 'string' and text or nil
  end
  return ids, records
end

-- The sink's `field` says how far this part of the copy is. Returns the room that is left.
local function line_up_copies(sink, field, read, room)
  local state = key.lane .. 'deliver:' .. sink
  local first = room > 0 and call('HGET', state, field)
  if not first then
    return room
  end
  local ids, records = read(first, room)
  if records[1] then
    call('RPUSH', key.replay .. sink, unpack(records))
  end
  if #ids == room then
    call('HSET', state, field, '(' .. ids[#ids])
  else
    call('HDEL', state, field)
  end
  return room - #ids
end

-- Goes on with the copy. Returns the time from which the archive may lack a job's ending.
function M.tend(sink, cursor, max_backlog)
  local head, tail = lib.outbox.outbox_bounds()
  if call('EXISTS', key.replay .. sink) == 0 then -- Half of the room is left to new changes.
    local room = math.min(COPIES_A_KICK, math.floor((max_backlog - (tail - cursor)) / 2))
    room = line_up_copies(sink, 'jobs_from', read_jobs, room)
    line_up_copies(sink, 'actions_from', read_actions, room)
  end
  if call('EXISTS', key.replay .. sink) == 1 then
    return 0 -- These may be of any age.
  elseif cursor >= tail then
    return now
  end
  return (lib.records.decode(call('LINDEX', key.outbox, digits(cursor - head))) or {}).changed_at or 0
end

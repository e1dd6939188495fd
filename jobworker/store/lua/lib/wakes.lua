-- To arm a lane is to have a wake-up sent for its next turn. A lane has at most one wake-up on its way.
-- That carries a token which works once, so a repeated message does nothing.

-- A worker holds a countdown in memory, so countdowns stay short.
local LONGEST_COUNTDOWN = 5000

-- Stands in for a lane's `lag` while a turn listens, which takes new work sooner than another could begin.
local LISTENERS_LAG = 1000

-- When the lane next has something to do, or nil.
local function next_work(lane, kind, name)
  if kind == 'deliver' then
    return lib.outbox.backlog(name) > 0 and now or nil
  elseif lane == 'resume:tasks' and call('EXISTS', key.endings) == 1 then
    return now
  end
  local next_due = earlier(first_score(key.due .. lane), lib.lanes.next_retry(lane))
  return earlier(next_due, kind == 'submit' and lib.capacity.next_start(name) or nil)
end

-- How long before its work is due a lane is armed. Until then it sleeps, and a sweep arms it.
-- Polls must be punctual, so where sweeps are further apart than a countdown, their lane wakes to look.
local function notice_for(kind)
  return math.max(LONGEST_COUNTDOWN, kind == 'poll' and tonumber(call('HGET', key.ticks, 'longest_gap')) or 0)
end

-- When the lane's next turn should begin, or nil if none should be arranged now.
-- The second result is the time from which that may change by itself, or nil if it cannot.
local function next_turn(lane, kind, name, hold_until)
  local running = call('SCARD', key.turns .. lane)
  local listener = args.listening and args.listening[lane]
  local is_heard = listener and call('SISMEMBER', key.turns .. lane, listener) == 1
  local has_room = running < lib.LANES[kind].turns
  local due = (has_room or is_heard) and next_work(lane, kind, name)
  due = due and math.max(due, hold_until)
  if is_heard and due and due <= now then
    nudged[#nudged + 1] = lane
  end
  -- A turn that is running will take the work, or arm the lane when it ends. It gets help only if it lags.
  if running > 0 then
    return has_room and due and due <= now - (is_heard and LISTENERS_LAG or lib.LANES[kind].lag) and now or nil, now
  elseif not due then
    return nil
  end
  local arm_at = due > now + LONGEST_COUNTDOWN and due - notice_for(kind) or now
  if arm_at > now then
    return nil, arm_at
  end
  return math.max(now, math.min(due, now + LONGEST_COUNTDOWN))
end

-- These lanes may be thousands, so they are on the agenda. The others are few, and each tick arms them all.
M.OF_A_CONNECTION = {submit = true, poll = true, stop = true}

-- With `patience`, a wake-up that is that late is taken for lost and sent again. It keeps its token, so the
-- first copy to arrive wins, and a long broker queue cannot make every copy stale.
function M.arm(lane, patience)
  local kind, name = string.match(lane, '^(%a+):(.+)$')
  local token, wake_at, hold_until = unpack(call('HMGET', key.lane .. lane, 'token', 'wake_at', 'hold_until'))
  local is_lost = token and patience and tonumber(wake_at) + patience < now
  local coming_at = token and not is_lost and tonumber(wake_at) or nil
  local due, look_at
  if not is_past(coming_at) then
    due, look_at = next_turn(lane, kind, name, tonumber(hold_until) or 0)
  end
  if due and due < (coming_at or math.huge) then
    token, coming_at = token or digits(now_us), due
    call('HSET', key.lane .. lane, 'token', token, 'wake_at', digits(due))
    wakes[#wakes + 1] = {kind = kind, name = name, token = token, countdown_ms = due - now}
  end

  look_at = earlier(look_at, coming_at)
  if M.OF_A_CONNECTION[kind] and look_at then
    -- A tick puts the lane off until the next, or its own further chunks would meet it again.
    call('ZADD', key.agenda, digits(patience and math.max(look_at, now + patience / 2) or look_at), lane)
  elseif M.OF_A_CONNECTION[kind] then
    call('ZREM', key.agenda, lane)
  end
end

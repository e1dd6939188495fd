-- Stores how chores went.
-- In:  lease; health; first_poll; outcomes, each with the chore's text, its problem if it had one,
--      again_in if it is worth repeating, and the runs that a look found.
local lane, _, connection = lane_of(args.lease)
note_health(lane, args.health)

local function commit(outcome)
  local kind, id, attempt, _, remote_id = unpack(cjson.decode(outcome.chore))
  if kind == 'stop' then
    local job = load(id)
    if not job or job.attempt ~= attempt or not HAS_RUN[job.state] then
      return
    end
    job.stop_problem = outcome.problem
    save(job)
    local polls, soon = key.due .. 'poll:' .. connection, now + args.first_poll
    if not outcome.problem and (recall_poll(job) or tonumber(call('ZSCORE', polls, id) or 0) > soon) then
      schedule('poll:' .. connection, id, soon)
    end
  elseif kind == 'stray' then
    local text = call('HGET', key.strays .. id, remote_id)
    if text then
      local stray = cjson.decode(text)
      stray.problem, stray.cancelled = outcome.problem, not outcome.problem
      call('HSET', key.strays .. id, remote_id, cjson.encode(stray))
    end
  end
  for _, run in ipairs(outcome.runs or {}) do
    add_stray(connection, id, attempt, run)
  end
  if outcome.again_in then
    schedule(lane, outcome.chore, now + outcome.again_in)
  end
end

for _, outcome in ipairs(args.outcomes) do
  if unclaim(args.lease, outcome.chore) then
    commit(outcome)
  end
end

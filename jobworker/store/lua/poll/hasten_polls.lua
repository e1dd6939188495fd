-- Makes the polls of these runs due now. It looks through one page of a connection's jobs, and gives the `place` of
-- the next page. A job that is backing off, or is being polled, is left alone.
--
-- Runs have no index, which every job would pay for. The records are not decoded: inside a text, a quote is
-- escaped, so the pattern can match only the field itself.
local room = 500

local wanted = {}
for _, remote_id in ipairs(args.remote_ids) do
  wanted[string.sub(cjson.encode(remote_id), 2, -2)] = true
end

-- In this order, a job that starts to run meanwhile is not missed.
local NEXT_STATE = {starting = 'running'}

local lane, place = 'poll:' .. args.connection, args.place or {state = 'starting'}
while place.state do
  local page = call('ZREVRANGEBYSCORE', key.index .. args.connection .. ':' .. place.state,
    place.before and '(' .. place.before or '+inf', '-inf', 'WITHSCORES', 'LIMIT', 0, room)
  for i = 1, #page, 2 do
    if wanted[string.match(call('GET', key.job .. page[i]) or '', '"remote_id":"([^"]*)"') or false] then
      call('ZADD', key.due .. lane, 'XX', 'LT', digits(now), page[i])
      arm_later(lane)
    end
  end
  room = room - #page / 2
  if room == 0 then
    return {state = place.state, before = digits(tonumber(page[#page]))}
  end
  place = {state = NEXT_STATE[place.state]}
end

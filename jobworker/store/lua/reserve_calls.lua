-- Reserves the connection's next free stretch of time for calls. The fleet's calls are spread evenly,
-- so no second holds more than the limit.
-- In:  connection; span_us, the stretch's length.
-- Out: the microseconds until it starts.
local pace = key.pace .. args.connection
local start = math.max(now_us, tonumber(call('GET', pace) or 0))
local free = start + args.span_us
call('SET', pace, digits(free), 'PX', digits((free - now_us) / 1000 + 1000))
return start - now_us

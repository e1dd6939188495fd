-- The clock, the arguments and the reply. Times and durations are milliseconds.
local FORMAT = 2

-- The format of a store that is being migrated. The older version takes it for a newer one, and stops.
local MIGRATING = FORMAT - 0.5

-- A script stops taking work once its reply has this many bytes, since Redis serves nobody else meanwhile.
local MOST_BYTES = 2 * 1024 * 1024

-- Lua finds a local faster than a global, and these are used for every command and every field.
local type, redis_pcall = type, redis.pcall

-- Like redis.call, but its error has the caller's line.
local function call(...)
  local answer = redis_pcall(...)
  if type(answer) == 'table' and answer.err then
    error(tostring(answer.err), 2)
  end
  return answer
end

local prefix = KEYS[1] -- "jobworker:<namespace>:"
local args = cjson.decode(ARGV[1])
local clock = call('TIME')
local now_us = args.test_time_us or clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

-- Specs, outputs and records travel beside the JSON, which would have to escape them. In the arguments
-- and in the result, a number stands for each such text.
local function text_in(number)
  return number and ARGV[number]
end

local reply = {''}

local reply_bytes = 0

local function text_out(text)
  if not text then
    return nil
  end
  reply[#reply + 1], reply_bytes = text, reply_bytes + #text
  return #reply - 1
end

local function texts_out(texts, numbers)
  numbers = numbers or {}
  for _, text in ipairs(texts) do
    numbers[#numbers + 1] = text_out(text or '')
  end
  return numbers
end

local function reply_is_full()
  return reply_bytes >= MOST_BYTES
end

-- Errors that were caught for one job or lane. They go back with the reply, to be logged.
local faults = {}

-- The records whose state this script has changed. They are added to the outbox when it ends.
local changes = {}

-- Functions, by name, that write what the script has added up. They run when it ends.
local last_writes = {}

local lanes_to_arm = {}

-- Has the lane armed when the script ends, if it then has work.
local function arm_later(lane)
  lanes_to_arm[lane] = true
end

-- The tasks that the caller is to send, for the lanes that were armed.
local wakes = {}

-- The lanes that have work now, and need no task since a turn of the caller's process listens for it.
local nudged = {}

-- Lua and cjson would round a number of more than 14 digits. A batch asks for the same few again and again.
local printed = {}
local function digits(number)
  printed[number] = printed[number] or string.format('%.0f', number)
  return printed[number]
end

local function first_score(sorted_set)
  return tonumber(call('ZRANGE', sorted_set, '0', '0', 'WITHSCORES')[2]) -- Redis is slow to print a number.
end

local function first_to_come(sorted_set)
  return tonumber(call('ZRANGEBYSCORE', sorted_set, '(' .. digits(now), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2])
end

local function is_past(time)
  return time ~= nil and time <= now
end

-- Removes and returns up to `limit` members that are due by `time`.
local function pop_due(sorted_set, time, limit)
  local members = call('ZRANGEBYSCORE', sorted_set, '-inf', digits(time), 'LIMIT', '0', limit)
  if #members > 0 then
    call('ZREMRANGEBYRANK', sorted_set, 0, #members - 1)
  end
  return members
end

local function parse(text)
  local parsed, value = pcall(cjson.decode, text)
  return parsed and type(value) == 'table' and value or nil
end

-- The earlier of two times, either of which may be missing.
local function earlier(a, b)
  return a and b and math.min(a, b) or a or b or nil
end

-- cjson cannot tell an empty list from an empty object, so a result leaves both out.
local function without_empty(value)
  if type(value) ~= 'table' then
    return value
  end
  for name, item in pairs(value) do
    if type(item) == 'table' and not without_empty(item) and type(name) == 'string' then
      value[name] = nil
    end
  end
  return next(value) ~= nil and value or nil
end

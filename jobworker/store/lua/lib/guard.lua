-- Redis does not roll a script back, so a script that writes first makes sure that it can finish.
local NO_KEY = prefix .. 'nothing'

-- source.py writes `first_refused`. Redis 6 has no acl_check_cmd, so there nothing is checked.
local function check_rights()
  local refused = redis.acl_check_cmd and first_refused(redis.acl_check_cmd, NO_KEY)
  if refused then
    error('NOPERM it may not run ' .. refused .. ' on ' .. prefix .. '*', 0)
  end
end

-- A full Redis refuses a script only at its first write, and only if that one takes memory.
local function go_on_when_full()
  call('DEL', NO_KEY)
end

local noted_format = call('GET', key.format)

-- A store without a format is new. But our heartbeats note the format, so any worker there is an older one.
local function read_format()
  return tonumber(noted_format) or call('EXISTS', key.workers) == 1 and 1 or FORMAT
end

-- Marks the store with our format, unless it has one.
local function note_format()
  if not noted_format then
    call('SET', key.format, FORMAT)
  end
end

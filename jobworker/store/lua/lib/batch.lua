-- A command costs more than what it writes. So while new jobs are stored, their SETs and ZADDs are
-- gathered into a few commands. Nothing that is gathered can be read until it is flushed.
local batch = {open = false, strings = {}, members = {}}

local function set_string(name, text)
  if not batch.open then
    return call('SET', name, text)
  end
  local strings = batch.strings
  strings[#strings + 1] = name
  strings[#strings + 1] = text
end

local function add_member(sorted_set, score, member)
  if not batch.open then
    return call('ZADD', sorted_set, score, member)
  end
  local entries = batch.members[sorted_set] or {}
  batch.members[sorted_set] = entries
  entries[#entries + 1] = score
  entries[#entries + 1] = member
end

local function flush_batch()
  local strings, members = batch.strings, batch.members
  batch.open = false
  if not (strings[1] or next(members)) then
    return
  end
  batch.strings, batch.members = {}, {}
  if strings[1] then
    call('MSET', unpack(strings))
  end
  for sorted_set, entries in pairs(members) do
    call('ZADD', sorted_set, unpack(entries))
  end
end

-- Checks one page of a queue, an index or a set of timers against the records that its entries name.
-- The entries of a record that cannot be read are left, since they are all that says where its job stands.
local list = args.list
local is_set = list:sub(1, #key.parked) == key.parked
local is_queue = list:sub(1, #key.queue) == key.queue

local function belongs(job, member)
  if list == key.ids or list == key.damaged or list == lib.records.index_of(job) then
    return true
  elseif lib.ENDED[job.state] then
    return list == key.ended
  elseif list == key.timers or list == key.run_timers or list == key.late_timers then
    return true
  elseif job.state ~= 'queued' then
    local lane = (lib.HAS_RUN[job.state] and 'poll:' or 'submit:') .. job.connection
    return list == key.due .. lane or list == key.backoff .. lane
  elseif job.scheduler then
    return list == key.parked .. job.scheduler
  end
  return list == key.delayed .. job.connection
    or (list == key.queue .. job.connection and member == lib.lines.queue_entry(job))
end

local page = is_set and call('SSCAN', list, args.cursor, 'COUNT', 100)
  or call('ZSCAN', list, args.cursor, 'COUNT', 100)
local flaws = {}
for i = 1, #page[2], is_set and 1 or 2 do
  local member = page[2][i]
  local id = is_queue and lib.lines.name_in_entry(member) or member
  local text = redis.pcall('GET', key.job .. id)
  local job = lib.records.decode(text)
  local kind = not text and 'no_record' or job and job.id == id and not belongs(job, member) and 'misplaced'
  if kind then
    flaws[#flaws + 1] = {id = id, kind = kind}
    if args.repair and is_set then
      call('SREM', list, member)
    elseif args.repair then
      call('ZREM', list, member)
      if list:sub(1, #key.backoff) == key.backoff then
        lib.lanes.forget_failures(list:sub(#key.backoff + 1), member)
      end
    end
  end
end
return {cursor = page[1], flaws = flaws}

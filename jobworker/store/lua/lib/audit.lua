-- The trail of who did what. An entry is the JSON of an `Action`, without its time. So a script that runs twice,
-- or several that serve one action, make one entry. Only an action on many jobs has one for each batch.
local MOST_ENTRIES = 10000

local noted, jobs = {}, {}

-- Else an entry would only count towards the backlogs of sinks that are never sent it.
local function is_wanted()
  for _, sink in ipairs(call('ZRANGE', key.sinks, 0, -1)) do
    if call('HEXISTS', key.lane .. 'deliver:' .. sink, 'actions') == 1 then
      return true
    end
  end
end

-- The outbox holds records, so an entry travels as one.
local function add_to_outbox(id, entry)
  call('RPUSH', key.outbox, cjson.encode({
    about = 'action', event = 'action', action_json = entry, id = id, order = id, stamp = id, changed_at = now,
    connection = '', state = 'succeeded', sequence = 1, attempt = 0,
  }))
end

-- A sink that asks for the trail for the first time gets what there is of it already.
function M.subscribe(sink)
  if call('HSETNX', key.lane .. 'deliver:' .. sink, 'actions', 1) == 1 then
    local found = call('ZRANGE', key.audit, 0, -1, 'WITHSCORES')
    for i = 1, #found, 2 do
      add_to_outbox(digits(tonumber(found[i + 1])), found[i])
    end
  end
end

local function append(entry)
  if jobs[1] then
    entry = entry:sub(1, -2) .. ',"jobs":{' .. table.concat(jobs, ',') .. '}}'
  end
  local newest = tonumber(call('ZRANGE', key.audit, -1, -1, 'WITHSCORES')[2]) or 0
  local id = digits(math.max(now_us, newest + 1))
  if call('ZADD', key.audit, 'NX', id, entry) == 1 then
    call('ZREMRANGEBYRANK', key.audit, 0, -MOST_ENTRIES - 1)
    if is_wanted() then
      add_to_outbox(id, entry)
    end
  end
end

-- Says that the script has done what a verb asked for, to this job if any. A change of a job's state says so itself.
function M.note(job)
  local asked = args.asked
  if not (asked and asked.action) then
    return
  end
  last_writes['the audit trail'] = function() append(asked.action) end
  if job and asked.subject == 'job' and not noted[job.id] then
    local connections = {job.connection}
    for _, slice in ipairs(job.slices or {}) do
      connections[#connections + 1] = slice.connection
    end
    noted[job.id], jobs[#jobs + 1] = true, cjson.encode(job.id) .. ':' .. cjson.encode(connections)
  end
end

-- The trail of who did what. An entry is the JSON of an `Action`, without its time. So a script that runs twice,
-- or several that serve one action, make one entry. Only an action on many jobs has one for each batch.
local MOST_ENTRIES = 10000

local noted, jobs = {}, {}

-- Without an archive, an entry would only count towards the backlogs of sinks that are never sent it.
local function has_an_archive()
  for _, sink in ipairs(call('ZRANGE', key.sinks, 0, -1)) do
    if call('HEXISTS', key.lane .. 'deliver:' .. sink, 'archive') == 1 then
      return true
    end
  end
end

-- Sinks are sent records, so an entry travels as one.
function M.as_record(id, entry)
  return cjson.encode({
    about = 'action', event = 'action', action_json = entry, id = id, order = id, stamp = id, changed_at = now,
    connection = '', state = 'succeeded', sequence = 1, attempt = 0,
  })
end

local function append(entry)
  if jobs[1] then
    entry = entry:sub(1, -2) .. ',"jobs":{' .. table.concat(jobs, ',') .. '}}'
  end
  local newest = tonumber(call('ZRANGE', key.audit, -1, -1, 'WITHSCORES')[2]) or 0
  local id = digits(math.max(now_us, newest + 1))
  if call('ZADD', key.audit, 'NX', id, entry) == 1 then
    call('ZREMRANGEBYRANK', key.audit, 0, -MOST_ENTRIES - 1)
    if has_an_archive() then
      call('RPUSH', key.outbox, M.as_record(id, entry))
    end
  end
end

function M.who_asked()
  return args.asked and args.asked.by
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

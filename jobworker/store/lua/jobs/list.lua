-- Reads one page of jobs, newest first. Its cost does not depend on how many are stored.

-- No index has the recently ended jobs in the order of creation, so only this many are sorted here.
local FEW_ENDED = 500
local LAST_ATTEMPTS = 100

local query = args.query
local connections = query.connections or call('SMEMBERS', key.connections)
local newest = query.before and tonumber(query.before) or math.huge
local oldest = (query.since or 0) * 1000
local page = {}

local function keep_the_newest()
  table.sort(page, function(a, b) return a.order > b.order end)
  for i = #page, query.limit + 1, -1 do
    page[i] = nil
  end
  if #page == query.limit then
    oldest = page[#page].order
  end
end

-- The ids of all the jobs that can match, if a filter leaves only a few.
local function few_ids()
  if query.key then
    local ids = {}
    -- A key belongs to the connection that its job was submitted to, which slices may have it leave.
    for _, homes in ipairs({call('SMEMBERS', key.connections), query.connections}) do
      for _, home in ipairs(homes) do
        ids[#ids + 1] = call('GET', key.keyed .. home .. ':' .. query.key) or nil
      end
    end
    return ids
  elseif query.ended_since and call('ZCOUNT', key.ended, digits(query.ended_since), '+inf') <= FEW_ENDED then
    return call('ZRANGEBYSCORE', key.ended, digits(query.ended_since), '+inf')
  end
end

-- Whichever is shorter: the smallest label's index, or those of the wanted states.
local function shortest_indexes()
  local indexes, smallest = {}, nil
  for name, value in pairs(query.labels or {}) do
    local size = call('ZCARD', lib.records.label_key(name, value))
    if not smallest or size < smallest then
      indexes, smallest = {lib.records.label_key(name, value)}, size
    end
  end
  local by_state, size = {}, 0
  for _, connection in ipairs(connections) do
    for _, state in ipairs(query.states) do
      local index = key.index .. connection .. ':' .. state
      local length = call('ZCARD', index)
      if length > 0 then
        by_state[#by_state + 1] = index
        size = size + length
      end
    end
  end
  return smallest and smallest <= size and indexes or by_state
end

local ids = few_ids()
if ids then
  local seen = {}
  for _, id in ipairs(ids) do
    local job = not seen[id] and lib.records.load_or_salvage(id)
    local order = job and tonumber(job.order)
    if order and order >= oldest and order < newest then
      seen[id], page[#page + 1] = true, {id = id, order = order}
    end
  end
  keep_the_newest()
else
  -- Merge the indexes. Once the page is full, only something newer than its last entry can join it.
  local from = query.before and '(' .. query.before or '+inf'
  for _, index in ipairs(shortest_indexes()) do
    local found = call('ZREVRANGEBYSCORE', index, from, digits(oldest), 'WITHSCORES', 'LIMIT', 0, query.limit)
    for i = 1, #found, 2 do
      page[#page + 1] = {id = found[i], order = tonumber(found[i + 1])}
    end
    if #found > 0 then
      keep_the_newest()
    end
  end
end

local function set_of(names)
  local set = {}
  for _, name in ipairs(names) do
    set[name] = true
  end
  return set
end

local states, wanted = set_of(query.states), query.connections and set_of(query.connections)

local function holds(text, fields)
  return string.find(string.lower(table.concat(fields, '\n')), string.lower(text), 1, true) ~= nil
end

local function has_cause(job, text)
  return holds(text, {job.error or '', job.error_code or '', job.error_kind or ''})
end

-- Whether one of the job's earlier attempts passes `test`. Only those that hold `text` are decoded.
local function any_attempt(job, text, test)
  if job.attempt == 0 or (job.attempt == 1 and job.remote_id) then
    return false
  end
  local in_json = cjson.encode(text):sub(2, -2)
  for _, stored in ipairs(redis.pcall('LRANGE', key.attempts .. job.id, -LAST_ATTEMPTS, -1)) do
    local attempt = holds(in_json, {stored}) and lib.records.decode(stored)
    if attempt and test(attempt) then
      return true
    end
  end
  return false
end

local function had_the_run(attempt)
  return (not wanted or wanted[attempt.connection]) and holds(query.search, {attempt.remote_id or ''})
end

-- People are shown a step under its workflow's name.
local function title_of(job)
  return job.workflow_name and job.workflow_name .. '/' .. (job.name or '') or job.name
end

local function mentions(job, text)
  return holds(text, {job.id, title_of(job) or '', job.key or '', job.remote_id or ''}) or has_cause(job, text)
    or any_attempt(job, text, had_the_run)
end

-- As usage.py names a cause for a report.
local function failed_so(attempt)
  return lib.IS_FAILURE[attempt.state]
    and (attempt.error_code or attempt.error_kind or attempt.state) == query.failed_with
end

local function lacks(job, group)
  if group == 'name' or group == 'workflow' then
    return not job[group]
  end
  return not (parse(job.labels_json or '{}') or {})[group:sub(#'label:' + 1)]
end

local function matches(job)
  for name, value in pairs(query.labels or {}) do
    if not call('ZSCORE', lib.records.label_key(name, value), job.id) then
      return false
    end
  end
  return states[lib.records.outcome_of(job)] and (not wanted or wanted[job.connection])
    and (not query.name or query.name == job.name or query.name == title_of(job))
    and job.key == (query.key or job.key)
    and (not query.ended_since or (job.ended_at or job.changed_at) >= query.ended_since)
    and (not query.search or mentions(job, query.search))
    and (not query.cause or has_cause(job, query.cause))
    and (not query.failed_with or failed_so(job) or any_attempt(job, query.failed_with, failed_so))
    and (not query.without or lacks(job, query.without))
end

local seen_on, records, waits, item_counts = {}, {}, {}, {}
for _, entry in ipairs(page) do
  local job, text = lib.records.load_or_salvage(entry.id)
  if job and matches(job) then
    records[#records + 1] = text_out(text)
    if not query.records_only then
      seen_on[job.connection] = true
      lib.waits.note_wait(waits, job)
      item_counts[job.id] = job.items and lib.items.counts(job.id)
    end
  end
end
local next_page = #page == query.limit and digits(oldest) or nil
return {
  records = records, problems = lib.waits.problems_of(seen_on), waits = waits, item_counts = item_counts, now = now,
  next = next_page,
}

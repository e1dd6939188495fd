-- Checks the lines and places of the jobs in `ids`, or the members of one page of a line or a pool.
-- All of that follows from the records and the rules. So the repair is to drop it, and have it built anew.
local page = {'0', {}}
if lib.rules.is_rebuilding() or call('EXISTS', key.ruled) == 0 then
  return {cursor = page[1]}
end

-- Whether the line has the job, the pools have the line's share, and that share has the line.
local function is_reachable(job)
  local line = lib.lines.line_of(job.connection, job.id)
  local reachable = line and (lib.convoys.convoy_of(line) or not line.convoy)
  for _, pool in ipairs(reachable and lib.lines.pools_that_rank(line) or {}) do
    local entry = lib.pools.entry_and_score(pool, line.share)
    reachable = reachable and entry and call('ZSCORE', lib.rankings.ranking_of(pool, line.convoy), entry)
  end
  return reachable and call('ZSCORE', lib.rankings.heads_of(line.convoy or line.pool, line.share), line.head)
    and call('ZSCORE', key.line .. line.id, lib.lines.queue_entry(job))
end

local function is_counted(job)
  local counted = lib.pools.has_places(job) and call('SISMEMBER', key.places .. job.connection, job.id) == 1
  for _, bucket in ipairs(lib.rules.needs_of(job).buckets) do
    counted = counted and call('SISMEMBER', key.places .. bucket, job.id) == 1
  end
  return counted
end

local function is_sound(job)
  if call('HEXISTS', key.lined .. job.connection, job.id) == 1 then
    return is_reachable(job)
  end
  return not (lib.HAS_RUN[job.state] or job.unknown) or is_counted(job)
end

-- Whether any connection's hash of this `family` has the job. Only that would ever take it out of the list.
local ruled = call('SMEMBERS', key.ruled)
local function is_noted(family, id)
  local job = lib.records.decode(redis.pcall('GET', key.job .. id))
  for _, connection in ipairs(job and {job.connection} or ruled) do
    if call('HEXISTS', family .. connection, id) == 1 then
      return true
    end
  end
end

local flaws = {}
local function check(id, is_right)
  if not is_right then
    flaws[#flaws + 1] = {id = id, kind = 'miscounted'}
  end
end

for _, id in ipairs(args.ids or {}) do
  local job = lib.records.decode(redis.pcall('GET', key.job .. id))
  -- A job whose labels cannot be read is for inspect_records to name.
  if job and lib.rules.rules_of(job.connection) and pcall(lib.rules.needs_of, job) then
    local checked, is_right = pcall(is_sound, job)
    check(id, checked and is_right)
  end
end

if args.list and args.list:sub(1, #key.places) == key.places then
  page = call('SSCAN', args.list, args.cursor, 'COUNT', 100)
  for _, id in ipairs(page[2]) do
    check(id, is_noted(key.placed, id))
  end
elseif args.list then
  page = call('ZSCAN', args.list, args.cursor, 'COUNT', 100)
  for i = 1, #page[2], 2 do
    local id = lib.lines.name_in_entry(page[2][i])
    check(id, is_noted(key.lined, id))
  end
end

if args.repair and flaws[1] then
  call('UNLINK', key.lines, key.convoys, key.reserved, key.freed, key.limit_use)
  call('SET', key.wipe, 0) -- tend_admission.lua drops the rest.
  for _, connection in ipairs(ruled) do
    call('UNLINK', key.placed .. connection)
    lib.rules.begin_rebuild(connection)
  end
end
return {cursor = page[1], flaws = flaws}

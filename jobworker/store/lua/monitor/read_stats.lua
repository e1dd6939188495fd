-- Reads the fleet, but of its connections only the names: read_connections.lua reads those in pages.
-- Its work does not grow with the number of jobs.

local function each_name(configured, stored, read)
  local seen, readings = {}, {}
  for _, names in ipairs({configured, stored}) do
    for _, name in ipairs(names) do
      if not seen[name] then
        seen[name], readings[#readings + 1] = true, read(name)
      end
    end
  end
  return readings
end

local function read_sink(name)
  local lane, state = lib.readings.read_lane('deliver:' .. name)
  local page = lib.sinks.read_page(name, 0)
  return {
    name = name,
    backlog = lib.outbox.backlog(name),
    position = page and page.source .. ':' .. digits(page.first),
    max_backlog = tonumber(state.max_backlog or ''),
    dropped = tonumber(state.dropped or 0),
    dead_letters = call('LLEN', key.dead .. name),
    skipped = tonumber(call('HGET', key.lane .. 'steer:' .. name, 'skipped') or 0),
    lane = lane,
  }
end

local function read_limit(name)
  local limit, use = lib.readings.read_size(name, 'limit'),
    call('HMGET', key.limit_use, 'active:' .. name, 'waiting:' .. name)
  limit.per = (parse(call('HGET', key.rules, 'limit:' .. name)) or {}).per
  limit.active, limit.waiting = tonumber(use[1]) or 0, tonumber(use[2]) or 0
  return limit
end

local function read_limits()
  local published = {}
  for _, field in ipairs(call('HKEYS', key.rules)) do
    published[#published + 1] = string.match(field, '^limit:(.+)$')
  end
  return each_name(args.limits, published, read_limit)
end

local workers = {}
for _, id in ipairs(call('ZRANGEBYSCORE', key.workers, digits(now), '+inf')) do
  workers[#workers + 1] = parse(call('GET', key.worker .. id))
end

local damaged = call('ZRANGE', key.damaged, 0, lib.readings.MOST_NAMED - 1)
local ticks = call('HMGET', key.ticks, 'sweep', 'kick', 'beat')
local stats = {
  limits = read_limits(),
  sinks = each_name(args.sinks, call('ZRANGE', key.sinks, 0, -1), read_sink),
  workers = workers,
  beat_sending = (lib.readings.age(ticks[3]) or math.huge) <= args.longest_silence / 1000,
  strays = tonumber(call('HGET', key.counters, 'strays') or 0),
  jobs_with_strays = call('ZCARD', key.with_strays),
  damaged = call('ZCARD', key.damaged),
  damaged_jobs = damaged,
  unsent_endings = call('ZCARD', key.endings),
  sweep_age = lib.readings.age(ticks[1]),
  kick_age = lib.readings.age(ticks[2]),
  beat_age = lib.readings.age(ticks[3]),
}
return {stats = stats, connections = call('SMEMBERS', key.connections)}

-- Publishes the caller's gates, arms its schedulers' rounds, and frees the jobs behind gates that are
-- open or gone.
-- In:  gates, if the caller's config has schedulers; schedulers, those that are enabled; lifetime; patience.
-- Out: whether there is more to do.
local LIMIT = 250
if args.gates then
  call('SET', key.gates, ARGV[2], 'PX', digits(args.lifetime))
end
for _, name in ipairs(args.schedulers) do
  schedule('steer:' .. name, 'round', now)
end

local shut = {}
for _, gate in ipairs(gates()) do
  shut[gate.name] = shut[gate.name] or is_shut(gate)
end
for _, name in ipairs(call('SMEMBERS', key.schedulers)) do
  local ids = shut[name] and {} or call('SPOP', key.parked .. name, LIMIT)
  for _, id in ipairs(ids) do
    local job = load(id)
    if job then
      job.scheduler = nil
      save(job)
      make_ready(job)
      stir('submit:' .. job.connection)
    end
  end
  if #ids == LIMIT then
    return true
  elseif call('EXISTS', key.parked .. name) == 0 then
    call('SREM', key.schedulers, name)
  end
end
return false

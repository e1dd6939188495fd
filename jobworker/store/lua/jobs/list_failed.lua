-- Finds the jobs that failed or timed out last. Failures have no index by their end, so it looks through the
-- latest endings, and decodes only the records that read like one.
local LATEST = 1000

local wanted = {}
for _, connection in ipairs(args.connections or {}) do
  wanted[connection] = true
end

local ids = {}
for _, id in ipairs(call('ZRANGE', key.ended, 0, LATEST - 1, 'REV')) do
  local text = redis.pcall('GET', key.job .. id) -- A damaged key gives an error.
  local state = type(text) == 'string' and string.match(text, '"state":"([%a_]+)"')
  local job = lib.IS_FAILURE[state] and lib.records.load_or_salvage(id)
  if job and (not args.connections or wanted[job.connection]) then
    ids[#ids + 1] = id
    if #ids == args.limit then
      break
    end
  end
end
return {ids = ids, now = now}

-- Histograms of how long attempts wait and run. A script adds up its own, and writes them once, at its end.
-- DURATION_BOUNDS comes from schema.py.
local durations = {}

local function write_durations()
  for lane, counts in pairs(durations) do
    for field, count in pairs(counts) do
      call('HINCRBY', key.lane .. lane, field, digits(count))
    end
  end
end

-- The lane's hash has "took:<series>:<bound>" for each bucket, and "took:<series>:sum" in milliseconds.
function M.note_duration(lane, series, since)
  local took, bucket = math.max(now - since, 0), 1
  while took > (lib.DURATION_BOUNDS[bucket] or math.huge) * 1000 do
    bucket = bucket + 1
  end
  local counts, name = durations[lane] or {}, 'took:' .. series .. ':'
  local count, sum = name .. (lib.DURATION_BOUNDS[bucket] or '+Inf'), name .. 'sum'
  counts[count], counts[sum] = (counts[count] or 0) + 1, (counts[sum] or 0) + took
  durations[lane], last_writes.durations = counts, write_durations
end

-- Lua is slow to print a number, and a page of connections has a hundred histograms.
local bucket_names = {}

-- `fields` is the lane's hash. The sum comes back in seconds.
function M.read_histogram(fields, series)
  local name, counts = 'took:' .. series .. ':', {}
  for bucket = 1, #lib.DURATION_BOUNDS + 1 do
    bucket_names[bucket] = bucket_names[bucket] or tostring(lib.DURATION_BOUNDS[bucket] or '+Inf')
    counts[bucket] = tonumber(fields[name .. bucket_names[bucket]]) or 0
  end
  return {counts = counts, sum = (tonumber(fields[name .. 'sum']) or 0) / 1000}
end

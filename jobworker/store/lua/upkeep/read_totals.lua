-- Counts what shows at once that jobs are astray. Its work does not grow with the number of jobs.
local indexed = 0
for _, connection in ipairs(call('SMEMBERS', key.connections)) do
  for _, state in ipairs(lib.OUTCOMES) do
    indexed = indexed + call('ZCARD', key.index .. connection .. ':' .. state)
  end
end
return {stored = call('ZCARD', key.ids), indexed = indexed}

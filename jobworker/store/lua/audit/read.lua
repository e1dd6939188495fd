-- Reads a page of the audit trail, newest first. An entry's id is its time in microseconds.
local newest, oldest = args.before and '(' .. args.before or '+inf', digits(1000 * (args.since or 0))
local found, entries = call('ZREVRANGEBYSCORE', key.audit, newest, oldest, 'WITHSCORES', 'LIMIT', 0, 100), {}
for i = 1, #found, 2 do
  entries[#entries + 1] = {digits(tonumber(found[i + 1])), text_out(found[i])}
end
return entries

-- Reads the heads of one page of workflows, newest first.
local page = call('ZREVRANGEBYSCORE', key.workflows, args.before and '(' .. args.before or '+inf',
  digits((args.since or 0) * 1000), 'WITHSCORES', 'LIMIT', 0, 100)
local listed = {}
for i = 1, #page, 2 do
  if not reply_is_full() then
    local head, state, changed_at = unpack(redis.pcall('HMGET', key.workflow .. page[i], 'head', 'state', 'changed_at'))
    listed[#listed + 1] = {
      id = page[i], order = digits(tonumber(page[i + 1])), head = text_out(head or ''), state = state or '',
      changed_at = tonumber(changed_at) or 0,
    }
  end
end
return listed

-- Lines up a sink's oldest dead letters to be sent again. Those that do not fit under max_backlog stay.
local cap = tonumber(call('HGET', key.lane .. 'deliver:' .. args.sink, 'max_backlog')) or math.huge
local count = math.min(args.limit, cap - lib.outbox.backlog(args.sink))
local letters = count > 0 and call('LPOP', key.dead .. args.sink, count) or {}
for _, letter in ipairs(letters) do
  call('RPUSH', key.replay .. args.sink, (parse(letter) or {}).record or letter)
end
if letters[1] then
  lib.audit.note()
end
return #letters

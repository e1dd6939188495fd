-- Lines up a sink's oldest dead letters to be sent again.
-- In:  sink; limit.
-- Out: how many.
local letters = call('LPOP', key.dead .. args.sink, args.limit) or {}
for _, letter in ipairs(letters) do
  call('RPUSH', key.replay .. args.sink, cjson.decode(letter).record)
end
return #letters

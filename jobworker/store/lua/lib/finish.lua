-- What every script ends with. `main` is the script's own file.
local result = main()
if #changes > 0 then
  call('RPUSH', key.outbox, unpack(changes))
  for _, sink in ipairs(call('SMEMBERS', key.at_once)) do
    stir('deliver:' .. sink)
  end
end
for lane in pairs(stirred) do
  arm(lane, args.patience)
end
reply[1] = cjson.encode({result = result, now = now, wakes = wakes[1] and wakes})
return reply

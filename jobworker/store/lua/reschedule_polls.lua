-- Commits polls that brought no news, which most do, without reading their records.
-- In:  lease; ids; wait, until their next look.
if not holds(args.lease) then
  return
end
local lane, claims = lane_of(args.lease), key.claims .. args.lease
local time, entries = digits(now + args.wait), {}
for i, claimed in ipairs(call('SMISMEMBER', claims, unpack(args.ids))) do
  if claimed == 1 then
    entries[#entries + 1] = time
    entries[#entries + 1] = args.ids[i]
  end
end
if #entries > 0 then
  call('SREM', claims, unpack(args.ids))
  call('ZADD', key.due .. lane, unpack(entries))
  stir(lane)
end

-- Claims the chores that are due: runs to stop, and marks to look up once more.
-- In:  lease; limit.
-- Out: the chores, attached.
local limit = allowance(args.lease, args.limit)
local chores = limit > 0 and pop_due(key.due .. lane_of(args.lease), now, limit) or {}
claim(args.lease, chores)
for _, item in ipairs(chores) do
  attach(item)
end

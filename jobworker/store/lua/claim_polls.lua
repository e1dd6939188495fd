-- Claims the jobs whose runs are due a look. Once any is due, those that nearly are come along.
-- In:  lease; calls; bulk_size; early, how soon counts as nearly due; fill, the same to fill a bulk call.
-- Out: their records, attached.
local MOST = 500
local due = key.due .. lane_of(args.lease)
local calls = math.min(allowance(args.lease, args.calls), math.ceil(MOST / args.bulk_size))
if calls == 0 or (first_score(due) or math.huge) > now then
  return
end

local function take(time, limit)
  local ids = pop_due(due, time, limit)
  claim(args.lease, ids)
  for _, id in ipairs(ids) do
    attach(call('GET', key.job .. id) or '')
  end
  return #ids
end

local spare = -take(now + args.early, calls * args.bulk_size) % args.bulk_size
if spare > 0 then
  take(now + args.fill, spare)
end

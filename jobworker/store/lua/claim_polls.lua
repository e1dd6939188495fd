-- Claims the jobs whose runs are due a look. Once any is due, those that nearly are come along.
-- In:  lease; calls; bulk_size; early, how soon counts as nearly due; fill, the same to fill a bulk call;
--      survey_from and interval, if the service can list its active runs;
--      or through, to go on claiming for a survey.
-- Out: their records, attached; and for a survey, the time through which to claim, and how many that is.
local MOST = 500
local lane = lane_of(args.lease)
local due = key.due .. lane
local calls = math.min(allowance(args.lease, args.calls), math.max(math.floor(MOST / args.bulk_size), 1))

local function take(time, limit)
  local ids = pop_due(due, time, limit)
  if #ids > 0 then
    claim(args.lease, ids)
    for i, id in ipairs(ids) do
      ids[i] = key.job .. id
    end
    for _, text in ipairs(call('MGET', unpack(ids))) do
      attach(text or '')
    end
  end
  return #ids
end

if calls > 0 and args.through then
  take(args.through, MOST)
  return
elseif calls == 0 or (first_score(due) or math.huge) > now then
  return
end

-- A listing costs the same for any number of jobs. So once an interval it takes all of them, after which
-- they are due together; in between, only a crowd that is due anyway.
if args.survey_from and calls == args.calls then
  local periodic = now >= tonumber(call('HGET', key.lane .. lane, 'survey_at') or 0)
  local through = now + (periodic and args.interval or args.early)
  local count = call('ZCOUNT', due, '-inf', digits(through))
  if count >= args.survey_from then
    if periodic then
      call('HSET', key.lane .. lane, 'survey_at', digits(now + args.interval - args.early))
    end
    take(through, MOST)
    return {through = through, count = count}
  end
end

local spare = -take(now + args.early, calls * args.bulk_size) % args.bulk_size
if spare > 0 then
  take(now + args.fill, spare)
end

-- Claims jobs to submit: those put back earlier, then queued ones by priority and age, into free slots.
-- In:  lease; limit; max_active; gates, if the caller's config has schedulers.
-- Out: a record and a spec for each, attached.
local lane, _, connection = lane_of(args.lease)
call('HSET', key.lane .. lane, 'max_active', digits(args.max_active))
local limit = allowance(args.lease, math.min(args.limit, 100))
if limit == 0 then
  return
end

local ids = {}
local function take(job, text)
  ids[#ids + 1] = job.id
  attach(text)
  attach(spec_of(job.id, job.slice) or '')
end

for _, id in ipairs(pop_due(key.due .. lane, now, limit)) do
  local job = load(id)
  if job and job.state == 'submitting' then
    job.lease = args.lease
    take(job, save(job))
  end
end

-- Whether the job's last change may have left the outbox before its scheduler was configured.
local function predates_outbox(job)
  local oldest = decode(call('LINDEX', key.outbox, 0))
  return outbox_bounds() > 0 and (not oldest or job.changed_at <= oldest.changed_at)
end

admit_delayed(connection, 500)

local room = is_paused(connection) and 0 or math.min(limit - #ids, args.max_active - slots_in_use(connection))
-- Jobs that were queued before their gate shut are set aside here. They take no room,
-- so more are looked at, up to a bound.
for _ = 1, room > 0 and room + 250 or 0 do
  local member = room > 0 and call('ZPOPMIN', key.queue .. connection)[1]
  if not member then
    break
  end
  local job = load(string.sub(member, 17)) -- past the 16 digits of its order
  if job and job.deadline_at and job.deadline_at <= now then
    request_stop(job, 'deadline')
  elseif job and park(job) then
    if predates_outbox(job) then
      remind_scheduler(job)
    end
  elseif job then
    job.lease, room = args.lease, room - 1
    begin_attempt(job)
    take(job, changes[#changes])
  end
end
claim(args.lease, ids)

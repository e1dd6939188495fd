-- Claims jobs to submit: first those that were put back, then the queued ones that admission lets start.

-- A queued job may turn out to be parked, past its deadline or its slice's wait, or stopped by a limit.
-- So many more than there is room for are looked at.
local EXTRA_LOOKS = 250

local lane, _, connection = lib.leases.lane_of(args.lease)
if lib.lanes.lane_number(lane, 'loaded_at') < (args.loaded_at or 0) then
  return {rules_are_older = true}
end
local limit = lib.breaker.calls_allowed(args.lease, math.min(args.limit, 100))
if limit == 0 then
  return {}
end

local ids, claims = {}, {}

local function take(job, record)
  local spec = lib.slices.spec_of(job) or ''
  ids[#ids + 1] = job.id
  claims[#claims + 1] = {record = text_out(record), spec = text_out(spec), claimed_at = now}
end

-- Takes jobs that were put back into this set. What does not fit into the reply goes back there.
local function take_again(sorted_set, popped)
  for _, id in ipairs(popped) do
    local job = lib.records.load(id)
    if reply_is_full() then
      call('ZADD', sorted_set, digits(now), id)
    elseif job and job.state == 'submitting' then
      if lib.records.for_job(id, lib.admission.regain_places, job) then
        job.lease = args.lease
        lib.records.for_job(id, take, job, lib.records.save(job))
      end
    else
      lib.lanes.forget_failures(lane, id)
    end
  end
end

local function start(job)
  if is_past(job.deadline_at) then
    lib.attempts.request_stop(job, 'deadline')
  elseif is_past(job.slice_ends) then
    lib.attempts.request_stop(job, 'expired')
  elseif lib.scheduler.park_late(job) then
    lib.admission.leave_limits(job)
  else
    job.lease = args.lease
    lib.submits.begin_attempt(job)
    take(job, changes[#changes])
  end
end

if is_past(lib.lanes.next_retry(lane)) then
  local others_wait = is_past(earlier(first_score(key.due .. lane), lib.capacity.next_start(connection)))
  take_again(key.backoff .. lane, lib.breaker.pop_retries(lane, limit, others_wait))
  limit = math.max(limit, #ids + (others_wait and 1 or 0)) -- Failing jobs never get the only call.
end
take_again(key.due .. lane, pop_due(key.due .. lane, now, limit - #ids))

limit = math.min(limit, #ids + lib.admission.room_for_starts(connection))
for _ = 1, limit + EXTRA_LOOKS do
  if #ids >= limit or reply_is_full() then
    break
  end
  local found, job = lib.admission.next_to_start(connection)
  if not found then
    break
  elseif job then
    lib.records.for_job(job.id, start, job)
  end
end
lib.leases.claim(args.lease, ids)
return {claims = claims}

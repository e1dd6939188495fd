-- Decides whether a job may start, and which is next. Without rules, that is the first of the connection's
-- queue. With rules, jobs stand in lines, and the queue only takes in what has not been lined up yet.

-- How many lines one script may look at, or jobs it may line up.
local MOST_LOOKS = 250

function M.add_to_queue(job)
  add_member(key.queue .. job.connection, digits(0 - (job.priority or 0)), lib.lines.queue_entry(job))
end

-- Has a job that is ready to start wait for its scheduler, in its line, or in the queue.
function M.admit(job)
  if lib.scheduler.park(job) then
    return
  elseif lib.rules.rules_of(job.connection) and not lib.rules.is_rebuilding() then
    lib.lines.join_line(job)
  else
    M.add_to_queue(job)
  end
end

-- Lines up at most `limit` jobs whose delay is over. Returns how many.
function M.admit_delayed(connection, limit)
  local ids = pop_due(key.delayed .. connection, now, limit)
  for _, id in ipairs(ids) do
    local job = lib.records.load(id)
    if job then
      lib.records.for_job(id, M.admit, job)
      lib.records.for_job(id, lib.scheduler.remind_scheduler, job) -- It last heard of the job as delayed.
    end
  end
  return #ids
end

function M.leave_queue(job)
  call('ZREM', key.queue .. job.connection, lib.lines.queue_entry(job))
  call('ZREM', key.delayed .. job.connection, job.id)
  lib.scheduler.unpark(job)
  if lib.rules.rules_of(job.connection) then
    lib.lines.leave_line(job.connection, job.id)
    call('ZREM', key.admitted .. job.connection, job.id)
    lib.pools.vacate_places(job.connection, job.id)
  end
end

-- Frees the places of a job that has no run, or none any more.
function M.leave_limits(job)
  if lib.rules.rules_of(job.connection) then
    lib.lines.leave_line(job.connection, job.id)
    lib.pools.vacate_places(job.connection, job.id)
    arm_later('submit:' .. job.connection)
  end
end

-- Whether the connection's lane would soon start a job. If not, no place of a limit is spent on waiting for it.
local function is_responsive(connection)
  local absent, hold_until = unpack(call('HMGET', key.lane .. 'submit:' .. connection, 'absent', 'hold_until'))
  return not absent and (tonumber(hold_until) or 0) <= now and not lib.rules.is_paused(connection)
end

-- Whether the pool will have room for a line without the places that are kept for that line. A connection will
-- not if all its slots belong to jobs that have given up their places, since they may need the kept one.
function M.is_worth_waiting_for(pool)
  local limit = lib.rules.limit_of(pool)
  if lib.rules.size_of(limit or pool) == 0 then
    return false
  end
  return limit or (is_responsive(pool) and (call('EXISTS', key.places .. pool) == 1
    or lib.capacity.spare_slots(pool) > 0))
end

-- Moves a line that has come first at its pool to the one that stops it. If that stops its whole convoy, the
-- convoy moves, and all that follows is said of the convoy.
--
-- Two pools may never have a free place at the same moment, while jobs that need only one of them take each
-- as it frees. So a line that has been sent back once keeps a place in each bucket that it passes. A bucket
-- keeps at most one place idle in this way. Places are kept only in the pools' order, so this cannot deadlock.
local function divert(line, pool)
  local convoy = lib.convoys.convoy_of(line)
  local party = convoy and lib.convoys.position_in(convoy, pool) and convoy or line
  local left, to = party.pool, lib.convoys.position_in(party, pool)
  local goes_back = to < lib.convoys.position_in(party, left)
  if goes_back then
    party.was_sent_back = true
    lib.lines.drop_reservations(party, to)
  end
  if party == convoy then
    lib.lines.move_convoy(convoy, pool)
  else
    lib.lines.move_line(line, pool)
  end
  -- A line that leaves its convoy keeps no place in the convoy's bucket.
  if party == (convoy or line) and party.was_sent_back and not goes_back and M.is_worth_waiting_for(party.pool) then
    call('HSETNX', key.reserved, left, party.id)
  end
end

-- Gives the line's first job its places, and returns it. The rest of the line, and its convoy, start afresh.
local function serve(line)
  local convoy = lib.convoys.convoy_of(line)
  if convoy then
    convoy.was_sent_back = nil
    lib.convoys.save_convoy(convoy)
    lib.lines.drop_reservations(convoy, 1)
  end
  lib.lines.drop_reservations(line, 1)
  local job = lib.lines.pop_first_job(line)
  if job then
    lib.records.for_job(job.id, lib.pools.take_places, job)
  end
  line = lib.lines.load_line(line.id)
  if line then
    line.was_sent_back, line.waited_alone = nil, nil
    lib.lines.update_head(line)
    local bucket = lib.lines.stopping_bucket(line)
    if bucket and bucket ~= line.pool then
      lib.lines.move_line(line, bucket)
    end
  end
  return job
end

-- Offers a bucket's free place to its first line. A job that gets all its places is admitted: it stays queued
-- until its connection's lane claims it, which may be on another worker.
local function offer_place(line)
  local connection = line.connection
  local pool = lib.lines.stopping_bucket(line)
  -- The last slot goes by the connection's own order, if other lines wait for it.
  local needed = lib.rankings.has_waiting_lines(connection) and 2 or 1
  if not (pool or line.has_slot or (is_responsive(connection) and lib.capacity.free_slots(connection) >= needed)) then
    pool = connection
  end
  if pool then
    return divert(line, pool)
  end
  local job = serve(line)
  if job and line.has_slot then
    lib.lanes.schedule('submit:' .. connection, job.id, now)
  elseif job then
    call('ZADD', key.admitted .. connection, digits(now), job.id)
    call('SADD', key.admitting, connection)
    arm_later('submit:' .. connection)
  end
end

-- Gives out the places that have been freed. Returns whether any are left, for another script.
function M.offer_freed_places()
  for _ = 1, MOST_LOOKS do
    local bucket = call('ZRANGE', key.freed, 0, 0)[1]
    if not bucket then
      return false
    end
    local line = lib.lines.first_line_at(bucket)
    if line and lib.pools.free_places(bucket, line) >= 1 then
      offer_place(line)
    else
      call('ZREM', key.freed, bucket)
    end
  end
  return true
end

-- Lines up what the queue has taken in after a change of the rules. Returns whether any are left.
function M.line_up_queue(connection)
  local entries = call('ZPOPMIN', key.queue .. connection, MOST_LOOKS)
  for i = 1, #entries, 2 do
    local job = lib.records.load(lib.lines.name_in_entry(entries[i]))
    if job and job.state == 'queued' then
      lib.records.for_job(job.id, lib.lines.join_line, job)
    end
  end
  return #entries == 2 * MOST_LOOKS
end

-- Takes an admitted job's places back, and has it stand in line again.
function M.revoke_admission(connection, id)
  local placed, job = parse(call('HGET', key.placed .. connection, id)), lib.records.load(id)
  call('ZREM', key.admitted .. connection, id)
  lib.pools.vacate_places(connection, id)
  if job and job.state == 'queued' and (not placed or job.sequence == placed.sequence) then
    lib.records.for_job(id, M.admit, job)
  end
end

-- Returns the admitted job, unless it has changed, or a limit has been lowered since.
local function take_admitted(connection, id)
  local placed, job = parse(call('HGET', key.placed .. connection, id)), lib.records.load(id)
  local fits = job and placed and job.sequence == placed.sequence and lib.capacity.spare_slots(connection) >= 0
  for position = 2, fits and #placed.pools or 0 do -- The first pool is the connection.
    fits = fits and lib.pools.free_places(placed.pools[position], {}) >= 0
  end
  if not fits then
    return M.revoke_admission(connection, id)
  end
  call('ZREM', key.admitted .. connection, id)
  return job
end

-- Prepares a claim of the connection's lane. Returns how many queued jobs it may start.
function M.room_for_starts(connection)
  M.admit_delayed(connection, 500)
  if not lib.rules.rules_of(connection) then
    return lib.capacity.free_slots(connection)
  end
  call('HDEL', key.lane .. 'submit:' .. connection, 'absent')
  -- Nothing is given out until every job is in line, or a share that comes later in the queue would be missed.
  if lib.rules.is_rebuilding() or M.line_up_queue(connection) or M.offer_freed_places()
      or lib.rules.is_paused(connection) then
    return 0
  end
  return lib.capacity.free_slots(connection) + call('ZCARD', key.admitted .. connection)
end

-- Looks at the connection's next job or line. Returns whether there was one, and the job if it may start.
function M.next_to_start(connection)
  if not lib.rules.rules_of(connection) then
    local entry = call('ZPOPMIN', key.queue .. connection)[1]
    return entry, entry and lib.records.load(lib.lines.name_in_entry(entry))
  end
  local admitted = call('ZRANGE', key.admitted .. connection, 0, 0)[1]
  if admitted then
    return true, take_admitted(connection, admitted)
  end
  local line = lib.capacity.spare_slots(connection) > 0 and lib.lines.first_line_at(connection)
  if not line then
    return false
  end
  local bucket = lib.lines.stopping_bucket(line)
  if bucket then
    return true, divert(line, bucket)
  end
  return true, serve(line)
end

-- A job that surely has no run gives up its places while it backs off, so that a connection which is down
-- cannot fill a limit that it shares. Returns whether it has them again; if not, it now waits for them.
function M.regain_places(job)
  if job.unknown or not lib.rules.rules_of(job.connection) or lib.pools.has_places(job) then
    return true
  elseif not lib.capacity.may_start_any(job.connection) then
    lib.lanes.schedule('submit:' .. job.connection, job.id, now + 1000)
  elseif lib.lines.stopping_bucket(lib.rules.needs_of(job)) then
    lib.lines.join_line(job)
  else
    lib.pools.take_places(job)
    return true
  end
  return false
end

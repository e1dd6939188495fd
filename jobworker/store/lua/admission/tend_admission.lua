-- One chunk of the upkeep of limits and shares. Returns whether there is more to do.
local A_CHUNK = 100

-- At each tick, about this many jobs are inspected on each of this many connections.
local INSPECTED, INSPECTED_CONNECTIONS = 50, 10

-- A job only moves on in this list, so a walk through the indexes in this order misses none.
local ACTIVE = {'submitting', 'starting', 'running'}

-- Returns some of the hash's names, and those names with their values.
local function first_fields(hash)
  local cursor, found, names = '0', {}, {}
  while not found[1] and call('EXISTS', hash) == 1 do
    cursor, found = unpack(call('HSCAN', hash, cursor, 'COUNT', A_CHUNK))
  end
  for i = 1, #found, 2 do
    names[#names + 1] = found[i]
  end
  return names, found
end

-- Takes some of the connection's jobs out of their lines and pools. Returns whether none is left there.
local function undo_rules(connection)
  for _, id in ipairs(call('ZRANGE', key.admitted .. connection, 0, A_CHUNK - 1)) do
    lib.admission.revoke_admission(connection, id)
  end
  for _, id in ipairs((first_fields(key.lined .. connection))) do
    local sequence, job = lib.lines.leave_line(connection, id), lib.records.load(id)
    if job and job.sequence == sequence and job.state == 'queued' then
      lib.admission.add_to_queue(job)
    elseif job and job.sequence == sequence then
      lib.lanes.schedule('submit:' .. connection, id, now)
    end
  end
  if call('EXISTS', key.admitted .. connection) == 0 then
    for _, id in ipairs((first_fields(key.placed .. connection))) do
      lib.pools.vacate_places(connection, id)
    end
  end
  return call('EXISTS', key.lined .. connection, key.placed .. connection) == 0
end

-- Whether the job has a slot, but surely has no run, and no worker is about to make one.
local function is_between_calls(job)
  return job.state == 'submitting' and not (job.unknown or job.lease or job.damaged)
end

-- When a connection's rules change, stage 0 undoes all that the old ones did. The later stages count the jobs
-- of each active state under the new ones. The last lines up its queue, so that the connection whose
-- lane comes first cannot take all the places of a shared limit.
local function rebuild(connection, progress)
  if progress.step == 0 then -- The stage is stored under this name.
    progress.step = undo_rules(connection) and 1 or 0
  elseif progress.step > #ACTIVE then
    return not (next(lib.rules.rules_of(connection) or {}) and lib.admission.line_up_queue(connection))
  else
    local index = key.index .. connection .. ':' .. ACTIVE[progress.step]
    local found = call('ZRANGEBYSCORE', index, progress.after or '-inf', '+inf', 'WITHSCORES', 'LIMIT', 0, A_CHUNK)
    for i = 1, #found, 2 do
      local job = lib.records.load_or_salvage(found[i]) -- A damaged job's run may be alive too.
      if job and not is_between_calls(job) then -- That one asks for its places before its next call.
        lib.records.for_job(job.id, lib.pools.take_places, job)
      end
    end
    local is_done = #found < 2 * A_CHUNK
    progress.step = progress.step + (is_done and 1 or 0)
    progress.after = not is_done and '(' .. digits(tonumber(found[#found])) or nil
  end
  return false
end

local function finish_rebuild(connection)
  call('HDEL', key.rebuilds, connection)
  local rules = lib.rules.rules_of(connection)
  if not (rules and next(rules)) then
    call('HDEL', key.lane .. 'submit:' .. connection, 'rules', 'absent', 'audited')
    call('SREM', key.ruled, connection)
    lib.rules.known_rules[connection] = false
  end
  arm_later('submit:' .. connection)
  -- No connection with rules could start a job until now. If they are many, the next sweep arms the rest.
  if not lib.rules.is_rebuilding() then
    for number, other in ipairs(call('SMEMBERS', key.ruled)) do
      if number <= A_CHUNK then
        arm_later('submit:' .. other)
      else
        call('ZADD', key.agenda, digits(now), 'submit:' .. other)
      end
    end
  end
end

-- Whether the job's next call is long overdue, as when its connection is throttled or has no worker.
local function is_neglected(job)
  local lane = 'submit:' .. job.connection
  local due = call('ZSCORE', key.due .. lane, job.id) or call('ZSCORE', key.backoff .. lane, job.id)
  return due and tonumber(due) + args.longest_wait <= now
end

local function needs_its_places(job)
  if job.state == 'queued' then
    return call('ZSCORE', key.admitted .. job.connection, job.id)
  end
  return not lib.ENDED[job.state] and not (is_between_calls(job) and is_neglected(job))
end

-- Frees the places of neglected jobs, and of those whose record is gone.
local function inspect_places(connection)
  local state = key.lane .. 'submit:' .. connection
  local page = call('HSCAN', key.placed .. connection, call('HGET', state, 'audited') or 0, 'COUNT', INSPECTED)
  call('HSET', state, 'audited', page[1])
  for i = 1, #page[2], 2 do
    local id = page[2][i]
    local job = lib.records.load_or_salvage(id)
    if not (job and job.connection == connection and needs_its_places(job)) then
      lib.pools.vacate_places(connection, id)
    end
  end
end

-- A connection that no worker serves must not keep the places that it was given.
-- It is marked `absent`, and gets no more until its lane claims again. Returns how many jobs lost theirs.
local function revoke_unclaimed(connection, limit)
  local cutoff = digits(now - args.longest_wait)
  local ids = call('ZRANGEBYSCORE', key.admitted .. connection, '-inf', cutoff, 'LIMIT', 0, limit)
  for _, id in ipairs(ids) do
    call('HSET', key.lane .. 'submit:' .. connection, 'absent', 1)
    lib.admission.revoke_admission(connection, id)
    arm_later('submit:' .. connection)
  end
  return #ids
end

local function drop_useless_reservations()
  for _, bucket in ipairs(call('HRANDFIELD', key.reserved, INSPECTED) or {}) do
    local keeper = call('HGET', key.reserved, bucket) or ''
    local party = lib.convoys.all_convoys()[keeper] or lib.lines.load_line(keeper)
    if party and not lib.admission.is_worth_waiting_for(party.pool) then
      lib.lines.drop_reservations(party, 1)
    end
  end
end

-- A limit that has grown may have room in any of its buckets.
local function rescan(limit, cursor)
  local page = call('SSCAN', key.crowded .. limit, lib.cursors.resume(cursor), 'COUNT', A_CHUNK)
  for _, bucket in ipairs(page[2]) do
    lib.pools.note_freed(bucket)
  end
  if tonumber(page[1]) == 0 then
    call('HDEL', key.rescans, limit)
  else
    call('HSET', key.rescans, limit, lib.cursors.to_store(page[1]))
  end
end

-- Drops a page of the keys of lines and pools, which an inspection has found to be wrong.
local function wipe(cursor)
  local page = call('SCAN', lib.cursors.resume(cursor), 'MATCH', prefix .. '*', 'COUNT', 10 * A_CHUNK)
  for _, name in ipairs(page[2]) do
    for _, family in ipairs({key.line, key.heads, key.shares, key.pool, key.places, key.crowded, key.demand}) do
      if name:sub(1, #family) == family then
        call('UNLINK', name)
      end
    end
  end
  if tonumber(page[1]) == 0 then
    call('DEL', key.wipe)
  else
    call('SET', key.wipe, lib.cursors.to_store(page[1]))
  end
end

local wiping = call('GET', key.wipe)
if wiping then
  wipe(wiping)
  return true
end

local _, rebuilding = first_fields(key.rebuilds)
if rebuilding[1] then
  local connection, progress = rebuilding[1], cjson.decode(rebuilding[2])
  if rebuild(connection, progress) then
    finish_rebuild(connection)
  else
    call('HSET', key.rebuilds, connection, cjson.encode(progress))
  end
  return true
end

local _, rescanning = first_fields(key.rescans)
local room = A_CHUNK
if rescanning[1] then
  rescan(rescanning[1], rescanning[2])
else
  for _, connection in ipairs(call('SRANDMEMBER', key.ruled, INSPECTED_CONNECTIONS)) do
    inspect_places(connection)
  end
  for _, connection in ipairs(call('SMEMBERS', key.admitting)) do
    room = room - revoke_unclaimed(connection, room)
    if call('EXISTS', key.admitted .. connection) == 0 then
      call('SREM', key.admitting, connection)
    end
  end
  drop_useless_reservations()
end
return lib.admission.offer_freed_places() or rescanning[1] ~= nil or room == 0

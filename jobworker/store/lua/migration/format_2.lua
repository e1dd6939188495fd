-- One chunk of converting a store from format 1, as either build of 0.1.0 wrote it. All progress is kept in
-- Redis, so any number of processes may do chunks, and any may be killed.
--
-- A scan goes through all keys, in no order and some twice. Each goes to the function in CONVERT for its family,
-- the part of its name before the first colon. That gets the rest of the name. If the key may be large, the function
-- does a page and returns a cursor, with which it is called again. To convert more, add to CONVERT.
local A_PAGE, CONVERT = 100, {}

-- What the chunk may still do, in records of the usual size.
local room = 200

local function next_cursor(page)
  room = room - #page[2]
  return tonumber(page[1]) ~= 0 and page[1] or nil
end

-- A record's url was whatever a plugin gave. Any key may lead to a job before its own does, so all load it here.
local function load_job(id, load)
  local stored = parse(redis.pcall('GET', key.job .. id))
  if stored and stored.url ~= nil and type(stored.url) ~= 'string' then
    stored.url = nil
    call('SET', key.job .. id, cjson.encode(stored))
  end
  return (load or lib.records.load)(id)
end

-- Specs and outputs

local function read_text(name, field)
  local text = field and call('HGET', name, field) or not field and call('GET', name) or ''
  room = room - #text / 10000
  return text
end

local function write_text(name, field, text)
  return field and call('HSET', name, field, text) or call('SET', name, text)
end

-- cjson would round their numbers, so Python converts the few texts that have one of these in them.
local SIGNS = {
  spec = {'ode":"0', 'ode": "0'},
  outputs = {'"truncated":true', '"incomplete":[', '[hidden]', '[nested too deeply]'},
}

local function hand_to_python(kind, text, name, field)
  for _, sign in ipairs(SIGNS[kind]) do
    if string.find(text, sign, 1, true) then
      return call('RPUSH', key.old_texts, cjson.encode({kind = kind, name = name, field = field}))
    end
  end
end

-- The spec of a job with `after` began with a word that kept the first build from reading it.
local function convert_spec(name, field)
  local text = read_text(name, field)
  if string.sub(text, 1, 6) == 'after:' then
    write_text(name, field, string.sub(text, 7))
  end
  hand_to_python('spec', text, name, field)
end

local function convert_outputs(name, field)
  hand_to_python('outputs', read_text(name, field), name, field)
end

function CONVERT.spec(id)
  convert_spec(key.spec .. id)
end

CONVERT['later-specs'] = function(id)
  for _, number in ipairs(call('HKEYS', key.later_specs .. id)) do
    convert_spec(key.later_specs .. id, number)
  end
end

-- It may hold an output that was cut, so it is filled in anew, unless the service may have had it.
function CONVERT.filled(id)
  local job = load_job(id)
  if job and job.state == 'submitting' and not (job.unknown or job.resent) then
    call('DEL', key.filled .. id)
  else
    convert_spec(key.filled .. id, 'spec')
  end
end

function CONVERT.outputs(id)
  convert_outputs(key.outputs .. id)
end

function CONVERT.ending(ending)
  convert_outputs(key.ending .. ending, 'outputs')
end

-- Schedules. Only the config can tell which time a key stands for, so the keys are kept for the firings to look up.

local function note_untimed(labels, its_key, id)
  if its_key and labels and type(labels.schedule) == 'string' then
    call('HSET', key.untimed .. labels.schedule, its_key, id)
  end
end

function CONVERT.succeeded(name)
  local found = call('ZPOPMIN', prefix .. 'succeeded:' .. name, A_PAGE)
  for i = 1, #found, 2 do
    call('HSETNX', key.untimed .. name, string.match(found[i], ':(.*)'), 'succeeded')
  end
  room = room - #found / 2
  return found[1] and 'more'
end

-- Jobs. The first build had one set of timers. It also ended and retried jobs without a word to their dependents,
-- their tasks and their other timers.

function CONVERT.job(id)
  local job, text = load_job(id)
  if not job then
    return
  end
  room = room - #text / 10000
  if not lib.ENDED[job.state] then
    lib.jobs.set_timer(job)
  elseif job.run_timeout or job.deadline or job.slices or job.warn_at then
    lib.jobs.clear_timer(job)
    lib.late.stop_late_timer(job)
  end
  if job.waits_for and job.state ~= 'queued' then
    lib.upstream.stop_waiting(job)
    lib.records.save(job)
  end
  if job.needed then
    lib.upstream.note_standing(job)
  end
  note_untimed(not job.schedule and parse(job.labels_json), job.key, id)
end

function CONVERT.linked(_, cursor)
  local page = call('ZSCAN', key.linked, cursor or 0, 'COUNT', A_PAGE)
  for i = 1, #page[2], 2 do
    if call('EXISTS', key.job .. page[2][i]) == 0 then
      lib.dependents.forget_links(page[2][i])
    end
  end
  return next_cursor(page)
end

function CONVERT.waiting(connection, cursor)
  local page = call('SSCAN', key.waiting .. connection, cursor or 0, 'COUNT', A_PAGE)
  for _, id in ipairs(page[2]) do
    if call('EXISTS', key.job .. id) == 0 then
      call('SREM', key.waiting .. connection, id)
    end
  end
  return next_cursor(page)
end

-- Workflows had no state, and did not name their connections. Their steps are read from the list as text, since
-- decoding 20,000 for each page is slow.

local function note_connections(workflow, job)
  local slices, is_known = parse(call('HGET', workflow, 'slices')) or {}, {}
  for _, slice in ipairs(slices) do
    is_known[slice.connection] = true
  end
  for _, slice in ipairs(lib.records.slices_of(job)) do
    if slice.connection and not is_known[slice.connection] then -- A damaged record may have none.
      is_known[slice.connection], slices[#slices + 1] = true, {connection = slice.connection}
      call('HSET', workflow, 'slices', cjson.encode(slices))
    end
  end
end

function CONVERT.workflow(id, cursor)
  local workflow = key.workflow .. id
  local head, steps, its_key, fired_by, created_at, last, half_made =
    unpack(call('HMGET', workflow, 'head', 'steps', 'key', 'schedule', 'created_at', 'changed_at', 'next_page'))
  local place, changed_at = tonumber(cursor) or 1, tonumber(last or created_at) or now
  for _ = 1, 5 * A_PAGE do
    local _, stop, job_id = string.find(steps or '', '","([^"]+)",%[', place)
    if not job_id then
      note_untimed(not fired_by and (parse(head) or {}).labels, its_key, id)
      call('HSET', workflow, 'state', lib.workflows.state_of_workflow(id), 'changed_at', digits(changed_at))
      return nil
    end
    local job = load_job(job_id, lib.records.load_or_salvage)
    if job then
      lib.workflows.rank_step(id, job)
      changed_at = math.max(changed_at, lib.ENDED[job.state] and job.ended_at or 0)
    end
    if job and not half_made then -- With only some of its connections, a sink could miss its events.
      note_connections(workflow, job)
    end
    place, room = stop, room - 1
  end
  call('HSET', workflow, 'changed_at', digits(changed_at))
  return digits(place)
end

-- Waiters. The first build gave each a copy of the ended job, and left it in the job's set for good.
-- The second made the waiter for `on_end` ahead of the ending.

local function note_completed(task, job_id, state)
  local job = not lib.waiters.is_on_end(task) and load_job(job_id)
  call('SREM', key.waiters .. job_id, task)
  if job then
    call('SADD', key.completed .. job_id, task)
  end
  if job and lib.ENDED[job.state] and not job.completed_task then
    job.completed_task, job.completed_as = task, state or job.state
    lib.records.save(job)
  end
end

function CONVERT.waiter(task)
  local waiter = key.waiter .. task
  local job_id, record, spec, outputs = unpack(call('HMGET', waiter, 'job', 'record', 'spec', 'outputs'))
  if record then
    local ending = 'of:' .. task
    local shared = call('HGET', waiter, 'ending')
    if shared then
      lib.waiters.leave_ending(shared)
    end
    call('HSET', key.ending .. ending, 'waiters', 1, 'job', job_id, 'record', record, 'spec', spec or '{}',
      'outputs', outputs or '{}', 'on_end', call('HGET', key.on_end .. job_id, 'signature') or '')
    call('HSET', waiter, 'ending', ending)
    call('HDEL', waiter, 'record', 'spec', 'outputs')
    note_completed(task, job_id, (parse(record) or {}).state)
    CONVERT.ending(ending)
  elseif job_id and lib.waiters.is_on_end(task) and call('SREM', key.waiters .. job_id, task) == 1 then
    call('UNLINK', waiter)
  end
end

function CONVERT.waiters(id, cursor)
  local page = call('SSCAN', key.waiters .. id, cursor or 0, 'COUNT', A_PAGE)
  for _, task in ipairs(page[2]) do
    if call('EXISTS', key.waiter .. task) == 0 then
      note_completed(task, id)
    end
  end
  return next_cursor(page)
end

-- The second build may have handed such a waiter to a later ending as well.
function CONVERT.unclaimed(ending, cursor)
  local page = call('SSCAN', key.unclaimed .. ending, cursor or 0, 'COUNT', A_PAGE)
  for _, task in ipairs(page[2]) do
    local record, its_ending = unpack(call('HMGET', key.waiter .. task, 'record', 'ending'))
    if record or its_ending then
      call('SREM', key.unclaimed .. ending, task)
      lib.waiters.leave_ending(ending)
    end
  end
  return next_cursor(page)
end

CONVERT['on-end'] = function(id)
  call('HDEL', key.on_end .. id, 'waiter')
end

-- Lanes. The first build kept no agenda, and had max_active in the lane. The second paused a connection with rules
-- to keep the first off it, whose jobs then kept their places.

function CONVERT.connections(_, cursor)
  local page = call('SSCAN', key.connections, cursor or 0, 'COUNT', A_PAGE)
  for _, connection in ipairs(page[2]) do
    for kind in pairs(lib.wakes.OF_A_CONNECTION) do
      call('ZADD', key.agenda, digits(now), kind .. ':' .. connection)
    end
    if call('SISMEMBER', key.ruled, connection) == 1 then
      lib.rules.begin_rebuild(connection)
    end
  end
  return next_cursor(page)
end

function CONVERT.lane(lane)
  local paused, max_active = unpack(call('HMGET', key.lane .. lane, 'paused', 'max_active'))
  if paused == 'rules' then
    call('HDEL', key.lane .. lane, 'paused')
  end
  if max_active then
    call('HSETNX', key.sizes, string.match(lane, ':(.+)'), max_active)
  end
  call('HDEL', key.lane .. lane, 'max_active', 'late')
end

function CONVERT.ticks()
  call('HDEL', key.ticks, 'changes_armed', 'patrol_hurries', 'links_checked')
end

-- Each sink had a list of late events, each with its place in the outbox. They go to the sink's replay list, which
-- is sent first, and so the changes that came before them go there too.
CONVERT['late-events'] = function(sink)
  local events, lane = prefix .. 'late-events:' .. sink, key.lane .. 'deliver:' .. sink
  local entry = call('LINDEX', events, 0)
  if not entry then
    return nil
  end
  local place, record = string.match(entry, '^(%d+) (.*)$')
  local head, tail = lib.outbox.outbox_bounds()
  local cursor = tonumber(call('HGET', lane, 'cursor')) or tail
  local stop = math.min(tonumber(place) or 0, tail, cursor + A_PAGE)
  if cursor < stop then
    call('RPUSH', key.replay .. sink, unpack(call('LRANGE', key.outbox, digits(cursor - head), digits(stop - head - 1))))
    call('HSET', lane, 'cursor', digits(stop))
    room = room - (stop - cursor)
  else
    call('RPUSH', key.replay .. sink, record or entry)
    call('LPOP', events)
  end
  return 'more'
end

-- The chunk itself

local function convert_next_key(name)
  local family, rest = string.match(name, '^([^:]*):?(.*)$')
  local converted, cursor = pcall(CONVERT[family], rest, call('HGET', key.migration, 'cursor') or nil)
  room = room - 1
  if not converted then -- A damaged key must not keep the rest from opening.
    faults[#faults + 1] = {subject = 'key ' .. name, error = tostring(cursor)}
  elseif cursor then
    return call('HSET', key.migration, 'cursor', cursor)
  end
  call('HDEL', key.migration, 'cursor')
  call('LPOP', key.unmigrated)
end

local function scan(cursor)
  local page = call('SCAN', cursor, 'MATCH', prefix .. '*', 'COUNT', 10 * A_PAGE)
  for _, name in ipairs(page[2]) do
    if CONVERT[string.match(name, '^[^:]*', #prefix + 1)] then
      call('RPUSH', key.unmigrated, string.sub(name, #prefix + 1))
    end
  end
  call('HSET', key.migration, 'scan', tonumber(page[1]) == 0 and 'done' or page[1])
end

local function forget_foreign_cursors()
  local run = lib.cursors.run_id()
  if run ~= '' and run ~= call('HGET', key.migration, 'run') then
    call('DEL', key.migration)
    call('HSET', key.migration, 'run', run)
  end
end

-- Takes a converted text, unless another process has been quicker, and gives the next one.
local function exchange_texts()
  if args.place and call('LINDEX', key.old_texts, 0) == args.place then
    local place = cjson.decode(call('LPOP', key.old_texts))
    write_text(place.name, place.field, text_in(args.text))
  end
  local entry = call('LINDEX', key.old_texts, 0)
  local place = entry and cjson.decode(entry)
  return place and {place = entry, kind = place.kind, text = text_out(read_text(place.name, place.field))}
end

local format = read_format()
if format == FORMAT then
  return {done = true}
elseif format ~= MIGRATING then
  local workers = call('ZRANGEBYSCORE', key.workers, '(' .. digits(now), '+inf', 'LIMIT', 0, 10)
  if workers[1] then
    return {old_workers = workers}
  end
  call('SET', key.format, tostring(MIGRATING))
end

local old_text = exchange_texts()
if old_text then
  return {old_text = old_text}
end
forget_foreign_cursors()
if call('EXISTS', key.unmigrated) == 0 then
  local cursor = call('HGET', key.migration, 'scan')
  if cursor == 'done' then
    call('DEL', key.migration)
    call('SET', key.format, FORMAT)
    return {done = true}
  end
  scan(cursor or 0)
end
while room > 0 and call('EXISTS', key.unmigrated) == 1 do
  convert_next_key(call('LINDEX', key.unmigrated, 0))
end

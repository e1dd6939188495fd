-- Stores new jobs. Repeating it is harmless: a job whose id or key is taken is not made again.

if args.firing and lib.firings.is_overtaken(args.firing, args.jobs[1].id) then
  return {}
end
if args.jobs[1].item_of and not lib.fan_outs.takes_page(args.jobs[1]) then
  return {}
end

note_format()
call('SADD', key.connections, args.connection)
local order = math.max(now_us, tonumber(call('GET', key.order) or 0))

local function store_specs(job, specs)
  for number = 1, #specs do
    lib.slices.set_spec(job.id, number - 1, text_in(specs[number]))
  end
  for number = 1, job.slices and #job.slices or 0 do
    call('SADD', key.connections, job.slices[number].connection)
    job.home = args.connection
  end
end

local function store_after(id, job)
  lib.upstream.set_upstream(id, job.after_pages, job.after_names)
  job.after_pages, job.after_names = nil, nil
end

local function store_new(job, specs, delay, on_end)
  order = order + 1
  job.connection, job.order, job.created_at = args.connection, digits(order), now
  job.sequence, job.attempt = 0, 0
  if job.deadline then
    job.deadline_at = now + job.deadline
  end
  if job.after then
    store_after(job.id, job)
  end
  batch.open = true
  store_specs(job, specs)
  if job.item then
    set_string(key.item .. job.id, job.item)
    job.item = nil
  elseif job.for_each then
    call('HSET', key.for_each .. job.id, 'source', job.for_each)
    job.for_each = nil
  end
  if job.warn_after then
    lib.late.start_late_timer(job)
  end
  add_member(key.ids, '0', job.id)
  if job.labels_json then
    lib.jobs.each_label(job, function(label) add_member(label, job.order, job.id) end)
  end
  if job.remote_id then
    job.attached, job.attempt = true, 1
    lib.submits.follow_run(job, 0)
  else
    lib.slices.enqueue(job, delay)
  end
  batch.open = false
  if on_end then
    call('HSET', key.on_end .. job.id, 'signature', on_end)
  end
end

-- A time's job goes on counting for its schedule's `overlap`, whoever runs it again.
local function keep_schedule_label(old, job)
  local labels = parse(job.labels_json) or {}
  if old.schedule and not labels.schedule then
    labels.schedule = old.schedule
    job.labels_json = cjson.encode(labels)
  end
end

local function run_again(old, job, specs, delay, on_end)
  keep_schedule_label(old, job)
  if old.after or job.after then
    lib.awaited.leave_times(old)
    store_after(old.id, job)
  end
  lib.jobs.each_label(old, function(label) call('ZREM', label, old.id) end)
  for _, option in ipairs(lib.STORED_OPTIONS) do
    old[option] = job[option]
  end
  lib.jobs.each_label(old, function(label) call('ZADD', label, old.order, old.id) end)
  old.later_delay = nil
  if old.slices or job.slices then
    old.slices = job.slices or {{connection = args.connection}}
  end
  store_specs(old, specs)
  if on_end then
    call('HSET', key.on_end .. old.id, 'signature', on_end)
  else
    call('DEL', key.on_end .. old.id)
  end
  order = order + 1
  lib.attempts.retry_by_hand(old, digits(order), delay)
end

-- One command shows this for the whole call. It is mostly so.
local function no_id_is_taken()
  local names = {}
  for number = 1, #args.jobs do
    names[number] = key.job .. args.jobs[number].id
  end
  return call('EXISTS', unpack(names)) == 0
end

local ids_are_new = no_id_is_taken()

-- Returns the record of the job that the entry has made, or found.
local function create(job, specs)
  local delay, rerun, on_end, waiter = job.delay, job.rerun, job.on_end, args.waiter
  if delay or rerun or on_end then
    job.delay, job.rerun, job.on_end = nil, nil, nil -- They are no fields of a record.
    job.after_delay = job.after and delay
  end
  local keyed = job.key and key.keyed .. args.connection .. ':' .. job.key
  local owner = keyed and call('GET', keyed)
  if owner then
    flush_batch() -- It may be an earlier job of this call.
  end

  local old, text
  if owner or not ids_are_new then
    old, text = lib.records.load_or_salvage(owner or job.id) -- A damaged job still owns its key.
  end
  local is_repeated_message = old and waiter and lib.waiters.has_waited(old, waiter.task)
  text = args.firing and lib.firings.take_for_time(args.firing, job, old) or text
  if not old then
    if keyed then
      call('SET', keyed, job.id)
    end
    store_new(job, specs, delay, on_end)
    text = changes[#changes]
  elseif rerun and lib.jobs.may_rerun(old) and not is_repeated_message then
    run_again(old, job, specs, delay, on_end)
    text = changes[#changes]
  elseif keyed and not owner and old.attached and not (old.key or old.damaged) then
    old.key = job.key -- The run is attached again, and this time with a key.
    call('SET', keyed, old.id)
    text = lib.records.save(old)
  end
  local stored = old or job
  if not old and (job.attached or args.firing) then
    lib.audit.note(job)
  end
  if waiter and stored.digest == job.digest and not stored.damaged then
    lib.waiters.add_waiter(stored, waiter.task, waiter.request, waiter.renew_in)
  end
  return text
end

local records = {}
for number, job in ipairs(args.jobs) do
  records[number] = text_out(create(job, args.specs[number]))
end
call('SET', key.order, digits(order))
lib.notes.work_off_own_notes()
return records

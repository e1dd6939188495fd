-- Stores a workflow whose pages are all there, unless its key is taken. From here on all its jobs will be made,
-- by a worker if its producer dies. Gives the workflow that was stored or found.
local firing = args.firing
if firing and lib.firings.is_overtaken(firing, args.id) then
  return {id = '', digest = ''}
end

-- Of the workflows that have the key: one with the same steps, or else any that the caller sees.
local function owner_of_key()
  local hidden, same, other = {}, nil, nil
  for _, id in ipairs(args.hidden) do
    hidden[id] = true
  end
  for _, id in ipairs(lib.workflow_keys.owners(args.key)) do
    if firing and id == firing.replaces then
      return nil -- The new one takes over its key too.
    elseif call('HGET', key.workflow .. id, 'digest') == args.digest then
      same = id
    elseif not hidden[id] then
      other = id
    end
  end
  return same or other
end

local id = args.key and owner_of_key() or args.id
if id ~= args.id then
  call('UNLINK', key.draft .. args.id)
  lib.lanes.unschedule(lib.workflows.WORKFLOWS_LANE, args.id)
elseif call('EXISTS', key.workflow .. id) == 0 then
  if call('HLEN', key.draft .. id) < args.pages then
    return
  end
  note_format()
  local order = math.max(now_us, tonumber(call('GET', key.order) or 0)) + 1
  call('SET', key.order, digits(order))
  call('HSET', key.workflow .. id, 'head', text_in(args.head), 'steps', text_in(args.steps), 'digest', args.digest,
    'created_at', digits(now), 'next_page', 0, 'slices', cjson.encode(args.slices),
    'by', lib.audit.who_asked() or '')
  for _, option in ipairs({'warn_after', 'deadline'}) do
    if args.options[option] then
      call('HSET', key.workflow .. id, option, digits(args.options[option]))
    end
  end
  if args.options.on_end then
    call('HSET', key.on_end .. id, 'signature', args.options.on_end)
  end
  lib.workflows.settle_workflow(id, now)
  call('ZADD', key.workflows, digits(order), id)
  call('ZADD', key.workflow_ends, digits(now), id)
  if args.key then
    call('HSET', key.workflow .. id, 'key', args.key)
    lib.workflow_keys.replace_owner(args.key, firing and firing.replaces, id)
  end
  lib.lanes.schedule(lib.workflows.WORKFLOWS_LANE, id, now + args.patience)
end
local head, digest, fired_by = unpack(call('HMGET', key.workflow .. id, 'head', 'digest', 'schedule'))
if firing and digest == args.digest and lib.firings.is_free_for(firing, fired_by, (parse(head) or {}).labels) then
  call('HSET', key.workflow .. id, 'schedule', firing.schedule, 'scheduled_at', digits(firing.time))
  lib.firings.note_fired(firing, id)
  lib.audit.note()
end
return {id = id, digest = digest}

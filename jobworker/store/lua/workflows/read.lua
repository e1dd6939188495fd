-- Reads a workflow by id or by key, without its jobs. What is missing of one that is listed reads as empty text.
local ids = args.id and {args.id} or lib.workflow_keys.owners(args.key)
local id = ids[1] or ''
local head, steps, created_at, next_page, state, changed_at, stop, late, reopened = unpack(redis.pcall('HMGET',
  key.workflow .. id, 'head', 'steps', 'created_at', 'next_page', 'state', 'changed_at', 'stop', 'late', 'reopened'))
if head or call('ZSCORE', key.workflows, id) then
  return {
    id = id, head = text_out(head or ''), steps = text_out(steps or ''), created_at = tonumber(created_at) or 0,
    whole = not next_page, state = state or '', changed_at = tonumber(changed_at) or 0,
    stop = stop or nil, late = late ~= false, reopened = tonumber(reopened) or 0, sharing_key = ids[2] and ids,
  }
end

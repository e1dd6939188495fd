-- Reads one part of what is stored beside each job's record, until the reply is full.
local function read(id)
  if args.part == 'spec' then
    local job = lib.records.load(id) or {id = id}
    return {lib.slices.spec_of(job, args.slice) or lib.slices.spec_of(job, 0) or ''}
  elseif args.part == 'outputs' then
    return {call('GET', key.outputs .. id) or nil}
  elseif args.part == 'after_names' then
    return {call('GET', key.after_names .. id) or nil}
  elseif args.part == 'item' then
    return {call('GET', key.item .. id) or nil}
  elseif args.part == 'strays' then
    return call('HVALS', key.strays .. id)
  end
  return call('LRANGE', lib.records.list_key(args.part, id), 0, -1)
end

local found = {}
for _, id in ipairs(args.ids) do
  if reply_is_full() then
    break
  end
  local is_read, texts = pcall(read, id)
  if not (is_read or string.find(texts, 'WRONGTYPE')) then
    error(texts, 0)
  end
  found[#found + 1] = {exists = call('EXISTS', key.job .. id) == 1, texts = texts_out(is_read and texts or {''})}
end
return found

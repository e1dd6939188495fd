-- Reads each job's record, spec and outputs at one moment, until the reply is full. A damaged part is empty.
local function part(read, ...)
  local is_read, text = pcall(read, ...)
  return not is_read and '' or text
end

local found = {}
for number, id in ipairs(args.ids) do
  if reply_is_full() then
    break
  end
  local job, text = lib.records.load(id)
  found[number] = cjson.null
  if job then
    local spec = part(lib.slices.spec_of, job) or part(lib.slices.spec_of, job, 0)
    found[number] = texts_out({text, spec or '', part(call, 'GET', key.outputs .. id) or '{}'})
  end
end
return found

-- Reads each workflow's connections, as slices. One that was migrated or dropped has none.
local found = {}
for number, id in ipairs(args.ids) do
  found[number] = parse(call('HGET', key.workflow .. id, 'slices')) or cjson.null
end
return found

-- Reads how far these schedules have come. With `published`, also what workers have published, and how far those are.
local rules, cursors = {}, {}

local function read_progress(name)
  for _, field in ipairs({name, name .. '/backfill'}) do
    cursors[field] = cursors[field] or text_out(call('HGET', key.schedules, field))
  end
end

local fields = args.published and call('HGETALL', key.timetable) or {}
for i = 1, #fields, 2 do
  rules[fields[i]] = text_out(fields[i + 1])
  read_progress(string.match(fields[i], '^[^/]*'))
end
for _, name in ipairs(args.names) do
  read_progress(name)
end
return {rules = rules, cursors = cursors, now = now}

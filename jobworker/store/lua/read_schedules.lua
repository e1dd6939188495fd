-- Reads how far schedules have come.
-- In:  names.
-- Out: each one's cursor, attached ('' if it has none).
for _, name in ipairs(args.names) do
  attach(call('HGET', key.schedules, name) or '')
end

-- Reads jobs by id, or by key within a connection.
-- In:  ids; or connection and keys.
-- Out: each record, attached ('' if there is none); and why their connections are held back.
local connections = {}
for _, name in ipairs(args.ids or args.keys) do
  local id = args.ids and name or call('GET', key.keyed .. args.connection .. ':' .. name)
  local text = id and call('GET', key.job .. id)
  local job = decode(text)
  if job then
    connections[job.connection] = true
  end
  attach(job and text or '')
end
local problems = problems_of(connections)
return problems[1] and problems

-- A key has one workflow, unless callers who cannot see each other's work have both used it.

function M.owners(name)
  local ids = {}
  for id in string.gmatch(call('GET', key.workflow_key .. name) or '', '%S+') do
    ids[#ids + 1] = id
  end
  return ids
end

-- Takes the key from the workflow `old`, and gives it to `new`. Either may be nil.
function M.replace_owner(name, old, new)
  local ids = {new}
  for _, id in ipairs(M.owners(name)) do
    ids[#ids + 1] = id ~= old and id or nil
  end
  if ids[1] then
    call('SET', key.workflow_key .. name, table.concat(ids, ' '))
  else
    call('DEL', key.workflow_key .. name)
  end
end

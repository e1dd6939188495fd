-- Claims the waiters that are due: to be completed, or to have their results kept from expiring.
-- In:  lease; limit.
-- Out: for each, attached: its task id, request and step, then its ended job's record, spec and outputs.
local tasks = allowance(args.lease, 1) > 0 and pop_due(key.due .. RESUME, now, args.limit) or {}
claim(args.lease, tasks)
for _, task in ipairs(tasks) do
  local fields = call('HMGET', key.waiter .. task, 'request', 'step', 'record', 'spec', 'outputs')
  if fields[1] then
    attach(task)
    for i = 1, 5 do
      attach(fields[i] or '')
    end
  else
    unclaim(args.lease, task)
  end
end

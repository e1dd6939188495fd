-- Notes a waiter's progress, so that a crash repeats at most one step.
-- In:  lease; task; and one of: step, the number done so far; again_in; done.
-- Out: whether the lease is still good.
local waiter = key.waiter .. args.task
if args.done then
  call('DEL', waiter)
  call('ZREM', key.due .. RESUME, args.task)
  unclaim(args.lease, args.task)
elseif args.step then
  if args.step > tonumber(call('HGET', waiter, 'step') or args.step) then
    call('HSET', waiter, 'step', args.step)
  end
elseif unclaim(args.lease, args.task) then
  call('ZADD', key.due .. RESUME, 'NX', digits(now + args.again_in), args.task) -- NX: its job may have ended since
end
return holds(args.lease)

-- Extends a lease, unless a sweep has ended it.
-- In:  lease; duration.
-- Out: whether it is still good.
if not holds(args.lease) then
  return false
end
call('ZADD', key.leases, digits(now + args.duration), args.lease)
return true

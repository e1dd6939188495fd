-- Ends a lease, puts back what it did not commit, and arms the lane's next turn.
-- In:  lease; wait, before what is put back is due; again, whether to arm; health, if there is news.
-- Out: whether claims are left, for another call.
local LIMIT = 500
local lane = lane_of(args.lease)
note_health(lane, args.health)
if args.again then
  stir(lane)
end
return release(args.lease, LIMIT, args.wait) == LIMIT

-- Reads one page of the jobs that have strays, by when their last was found.
-- In:  offset; limit.
-- Out: their ids.
local ids = call('ZRANGE', key.with_strays, args.offset, args.offset + args.limit - 1)
return ids[1] and ids

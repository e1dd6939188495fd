-- Finds the jobs that have waited longest for a decision.
return call('ZRANGE', key.due .. lib.decisions.DECISIONS_LANE, 0, args.limit - 1)

-- Finds ids by their first characters.
-- In:  first and last, the bounds; limit.
-- Out: the ids, in order.
return call('ZRANGEBYLEX', key.ids, '[' .. args.first, '[' .. args.last, 'LIMIT', 0, args.limit)

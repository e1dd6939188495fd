-- Gives the ids of one page of a step's items that are in one state.
return lib.items.in_state(args.id, args.state, args.first, args.limit)

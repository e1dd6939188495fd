-- Reads a page of a sink's dead letters, oldest first.
-- In:  sink; offset; limit.
-- Out: the letters, attached.
for _, letter in ipairs(call('LRANGE', key.dead .. args.sink, args.offset, args.offset + args.limit - 1)) do
  attach(letter)
end

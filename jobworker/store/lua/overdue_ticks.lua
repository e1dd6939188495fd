-- Finds the ticks that nobody has run lately, and leaves them to the caller alone.
-- In:  after, the age at which a tick is overdue.
-- Out: their names, attached.
for _, tick in ipairs({'sweep', 'kick'}) do
  if now - tonumber(call('HGET', key.ticks, tick) or 0) > args.after then
    call('HSET', key.ticks, tick, digits(now))
    attach(tick)
  end
end

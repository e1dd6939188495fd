-- Reads the last change that a sink took.
-- In:  sink.
-- Out: its record, attached, if there is one.
attach(call('HGET', key.lane .. 'deliver:' .. args.sink, 'accepted') or nil)

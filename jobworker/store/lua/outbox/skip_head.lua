-- Makes one of a sink's changes a dead letter, and moves the sink past it. A delivery that is in flight
-- commits by number too, so it neither moves the sink back nor buries the change a second time.
local lane = 'deliver:' .. args.sink
if call('HEXISTS', key.lane .. lane, 'cursor') == 0
    or not lib.sinks.move_sink(args.sink, args.source, args.number + 1) then
  return false
end
lib.sinks.add_dead_letter(args.sink, text_in(args.record), args.error)
arm_later(lane)
lib.audit.note()
return true

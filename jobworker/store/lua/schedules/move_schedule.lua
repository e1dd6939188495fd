-- Replaces a schedule's cursor, unless another worker has done so since it was read.
if (call('HGET', key.schedules, args.name) or '') ~= text_in(args.old) then
  return false
end
note_format()
lib.firings.note_seed()
call('HSET', key.schedules, args.name, text_in(args.new))
lib.audit.note()
if args.late then
  lib.late.tell_if_unended(args.late)
end
changes[#changes + 1] = text_in(args.event)
return true

-- Replaces a schedule's cursor, unless another worker has done so since it was read.
-- In:  name; as texts, the cursor that was read ('' for none) and the new one.
-- Out: whether it did.
if (call('HGET', key.schedules, args.name) or '') ~= ARGV[2] then
  return false
end
if stored_format == 0 then
  call('SET', key.format, FORMAT)
end
call('HSET', key.schedules, args.name, ARGV[3])
return true

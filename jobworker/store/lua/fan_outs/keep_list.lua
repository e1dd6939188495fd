-- Keeps a step's list, or fails the step for want of one, if the jobs that it was read from are unchanged.
local step = lib.records.load(args.id)
if not step or step.sequence ~= args.sequence or lib.fan_outs.work_for(step) ~= 'read' then
  return
end
if lib.notes.has_urgent_notes() then -- One of them may be on its way to those jobs.
  lib.fan_outs.ask_a_worker(step)
  lib.dependents.work_off_notes(true)
  return
end
if not lib.dependents.is_as_seen(step, args.seen) then
  lib.dependents.wait_again(step)
elseif args.error then
  lib.attempts.end_attempt(step, 'failed', 'refused', args.error)
else
  call('HSET', key.for_each .. step.id, 'list', text_in(args.list))
  step.items, step.batch = args.count, args.batch
  lib.slices.enqueue(step, 0, 'its list has ' .. digits(args.count) .. (args.count == 1 and ' item' or ' items'))
end
lib.notes.work_off_own_notes()

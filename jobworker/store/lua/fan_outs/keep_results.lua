-- Ends a step with its items' outputs, unless one of them has run again since the step was read.
local step = lib.records.load(args.id)
if step and step.batch == args.batch and (step.items_retried or 0) == args.items_retried
    and lib.fan_outs.work_for(step) == 'gather' then
  call('SET', key.outputs .. step.id, text_in(args.outputs))
  lib.attempts.end_attempt(step, 'succeeded')
  lib.notes.work_off_own_notes()
end

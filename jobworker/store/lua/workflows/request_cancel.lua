-- Notes that a workflow is being cancelled. The caller cancels its steps next.
if lib.workflows.has_workflow(args.id) then
  if args.seen and args.seen ~= (tonumber(call('HGET', key.workflow .. args.id, 'reopened')) or 0) then
    error('OUTDATED workflow', 0)
  end
  lib.workflows.request_stop(args.id, 'cancel', args.patience)
end

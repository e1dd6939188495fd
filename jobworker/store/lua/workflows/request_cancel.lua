-- Notes that a workflow is being cancelled. The caller cancels its steps next.
if lib.workflows.has_workflow(args.id) then
  lib.workflows.request_stop(args.id, 'cancel', args.patience)
end

-- Asks a job to stop. One that can have no run ends at once; an ended one stays as it is.
-- In:  id; problem, if the caller knows that the service cannot stop a run.
local job = load(args.id)
if job then
  if HAS_RUN[job.state] then
    job.stop_problem = args.problem or job.stop_problem
  end
  request_stop(job, 'cancel')
end

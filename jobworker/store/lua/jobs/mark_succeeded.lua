-- Ends a job well that waits or has ended badly, with no run. The jobs behind it go on, as after its retry.
local job = lib.records.load(args.id)
if not job or lib.jobs.is_repeat(job) then
  return job ~= nil
end
lib.seen.refuse_if_stale(job)
if job.state == 'succeeded' or not (job.state == 'queued' or lib.ENDED[job.state]) then
  return false
end
if job.fans_out and lib.items.are_active(job.id) or job.item_of and not lib.items.step_that_wants(job) then
  return false
end
local was_given_up = lib.attempts.GIVEN_UP[job.error_kind] and (job.submitted_at or job.remote_id)
if (was_given_up or (job.open_lookups or 0) > 0) and not args.force then
  return false
end

if lib.ENDED[job.state] then
  local generation = lib.upstream.new_generation()
  lib.clean_ups.note_retry(generation)
  lib.upstream.set_generation(job, generation)
  lib.attempts.take_back_ending(job)
  job.ready_at = nil
  if job.item_of then
    lib.items.hold(job) -- That reopens its step.
  end
  lib.jobs.change(job, 'queued', 'reopened on request')
end
if args.outputs then
  call('SET', key.outputs .. job.id, text_in(args.outputs))
end
lib.attempts.succeed_without_run(job, 'marked as succeeded')
lib.notes.work_off_own_notes()
return true

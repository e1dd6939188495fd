-- The one function that changes a job's state, and the sets that follow from it.

-- A job that runs again counts for its schedule's `overlap` again.
local function relist(job)
  local name = job.labels_json and cjson.decode(job.labels_json).schedule
  if name and call('HGET', key.listed, name) then
    call('ZADD', key.unended .. name, job.order, job.id)
  end
end

-- cjson prints each number anew, which is slow, and all the jobs of a batch have the same few.
local function history_entry(job, state, note, by)
  local rest = (note or by) and ',' .. string.sub(cjson.encode({note or cjson.null, by}), 2) or ']'
  return '[' .. digits(job.sequence + 1) .. ',"' .. state .. '",' .. digits(now) .. ',' .. digits(job.attempt) .. rest
end

-- Saves the job in `state`, with its index, its history and its notification.
function M.change(job, state, note)
  if job.state and not lib.TRANSITIONS[job.state][state] then
    error('a job cannot go from ' .. job.state .. ' to ' .. state, 2)
  end
  local by = args.asked and args.asked.by or lib.ENDED[state] and job.error_kind == 'cancel' and job.stop_by or nil
  call('RPUSH', key.history .. job.id, history_entry(job, state, note, by))
  if args.asked and job.state then
    lib.audit.note(job)
  end
  if job.state then
    call('ZREM', lib.records.index_of(job), job.id)
    -- A Redis user may have no channels. That only delays a wait, which also reads the job now and then.
    redis.pcall('PUBLISH', key.changed .. job.id, state)
  end
  if lib.ENDED[job.state] then
    relist(job)
  end
  local was = job.state
  job.state, job.sequence, job.changed_at, job.stamp = state, job.sequence + 1, now, digits(now_us)
  if job.item_of then
    lib.items.note_change(job, was)
  elseif job.fans_out and lib.ENDED[state] then
    lib.fan_outs.note_ending(job)
  end
  if job.needed then
    lib.upstream.note_standing(job)
  end
  add_member(lib.records.index_of(job), job.order, job.id)
  changes[#changes + 1] = lib.records.save(job)
  -- This is last, since the workflow's event reads the job, and comes after its change.
  if job.workflow and not job.item_of and (not was or lib.ENDED[was] or lib.ENDED[state]) then
    lib.workflows.note_step(job, not was)
  end
end

function M.clear_timer(job)
  call('ZREM', key.timers, job.id)
  call('ZREM', key.run_timers, job.id)
end

-- When the present attempt reaches its run_timeout or, if it has no run yet, the end of its slice's wait.
function M.attempt_ends(job)
  local is_timed = lib.HAS_RUN[job.state] and job.run_timeout and not job.run_ended
  return is_timed and job.submitted_at + job.run_timeout or job.slice_ends
end

-- Sets the job's one timer to the first of its deadline, its run_timeout and the end of its slice's wait.
-- A run costs money, so its timer has a set of its own, and never waits behind those of queued jobs.
function M.set_timer(job)
  if not (job.run_timeout or job.deadline or job.slices) then
    return
  end
  local time = earlier(job.deadline_at, not job.stop and M.attempt_ends(job))
  M.clear_timer(job)
  if time then
    add_member(lib.HAS_RUN[job.state] and key.run_timers or key.timers, digits(time), job.id)
  end
end

-- Takes the job out of whichever queue or lane it waits in.
function M.withdraw(job)
  if job.state == 'queued' then
    lib.upstream.stop_waiting(job)
    return lib.admission.leave_queue(job)
  end
  lib.lanes.unschedule((lib.HAS_RUN[job.state] and 'poll:' or 'submit:') .. job.connection, job.id)
  if job.lease then
    lib.leases.unclaim(job.lease, job.id)
  end
end

-- Calls `action` with the key of each of the job's label indexes.
function M.each_label(job, action)
  for name, value in pairs(job.labels_json and cjson.decode(job.labels_json) or {}) do
    action(lib.records.label_key(name, value))
  end
end

-- Whether a submit with on_existing="rerun" queues this job again.
function M.may_rerun(job)
  return lib.ENDED[job.state] and job.state ~= 'succeeded' and not job.attached and not job.damaged
end

-- Whether this call is the repeat of one whose reply was lost. It would find the job in another state.
function M.is_repeat(job)
  local repeated = job.last_request == args.request
  job.last_request = args.request
  return repeated
end

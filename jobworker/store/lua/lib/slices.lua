-- A slice is one way to run a job: a connection, a spec, dimensions, and how long to wait for it.
-- A record's `slice` is the present one's number, from 0.
local function written_spec(id, slice)
  if slice > 0 then
    return call('HGET', key.later_specs .. id, digits(slice))
  end
  return call('GET', key.spec .. id)
end

function M.spec_of(job, slice)
  slice = slice or job.slice or 0
  if job.after or job.item_of then
    local filled_slice, filled = unpack(call('HMGET', key.filled .. job.id, 'slice', 'spec'))
    if tonumber(filled_slice) == slice then
      return filled
    end
  end
  -- An item has its step's spec, unless it was given a corrected one.
  return written_spec(job.id, slice) or job.item_of and written_spec(job.item_of, slice)
end

function M.set_spec(id, slice, text)
  if (slice or 0) > 0 then
    call('HSET', key.later_specs .. id, digits(slice), text)
  else
    set_string(key.spec .. id, text)
  end
end

-- The caller has withdrawn the job, and changes its state next.
function M.move_to_slice(job, number)
  if job.slices then
    if job.state then
      call('ZREM', lib.records.index_of(job), job.id)
    end
    job.slice, job.connection = number, job.slices[number + 1].connection
  end
end

-- Returns whether the job is to wait outside the queue.
local function begin_waiting(job, delay)
  if job.item_of and lib.items.hold(job, delay) then
    return true
  elseif job.items then
    lib.fan_outs.go_on(job)
    return true
  end
  local waits = (job.after or job.condition or job.approval) and lib.upstream.begin_waiting(job, delay)
  if job.fans_out and not waits then
    lib.fan_outs.begin(job, delay)
  end
  return waits or job.fans_out
end

-- Queues the job for a slice, whose wait begins when the delay ends.
function M.enqueue(job, delay, note, slice)
  M.move_to_slice(job, slice or 0)
  if begin_waiting(job, delay) then
    lib.jobs.change(job, 'queued', note)
    return lib.jobs.set_timer(job)
  end
  local wait = job.slices and job.slices[job.slice + 1].wait
  job.ready_at = delay and delay > 0 and now + delay or nil
  job.slice_ends = wait and (job.ready_at or now) + wait or nil
  lib.jobs.change(job, 'queued', note)
  if job.ready_at then
    add_member(key.delayed .. job.connection, digits(job.ready_at), job.id)
  else
    lib.admission.admit(job)
  end
  lib.jobs.set_timer(job)
  arm_later('submit:' .. job.connection)
end

-- A question may stay open for hours. Its answer holds only for the attempt that it was about.

-- One attempt has fewer changes than this.
local LAST_CHANGES = 20

-- Whether the job has ended, or has been queued again, since its change `seen`. It may have started.
-- All of a sensor's pokes count as one attempt, or nobody could answer between two of them.
function M.is_stale(job, seen)
  if not seen or seen == job.sequence then
    return false
  end
  local before
  for _, text in ipairs(redis.pcall('LRANGE', key.history .. job.id, -LAST_CHANGES, -1)) do
    local sequence, state = unpack(parse(text) or {})
    if (tonumber(sequence) or 0) >= seen then
      if lib.ENDED[state] or (state == 'queued' and (before or state) ~= state and not job.poke_interval) then
        return true
      end
      before = state
    end
  end
  return not before
end

-- For a script that has `args.seen`, before it writes.
function M.refuse_if_stale(job)
  if M.is_stale(job, args.seen) then
    error('OUTDATED job', 0)
  end
end

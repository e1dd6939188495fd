-- A sensor is a job with a `poke_interval`. Its attempts are pokes, and one that fails only means "not yet".
-- Of a row of such pokes only the last is kept, so that a day of them takes no more room than two.

-- A refusal, a lost run and somebody's cancel on the service end a sensor as they end any job.
function M.says_not_yet(state, error_kind)
  return error_kind == 'run_timeout' or (error_kind == 'remote' and state ~= 'cancelled')
end

-- The record that an earlier attempt left, unless that was a poke which has been dropped.
function M.find_attempt(job, number)
  for _, text in ipairs(call('LRANGE', key.attempts .. job.id, 0, -1)) do
    local attempt = parse(text)
    if attempt and attempt.attempt == number then
      return attempt
    end
  end
end

-- Its entries go from its submit to the one that queued the job again.
local function drop_from_history(poke)
  local history = key.history .. poke.id
  local entries = call('LRANGE', history, 0, -1)
  call('DEL', history)
  for _, text in ipairs(entries) do
    local entry = parse(text) or {}
    if entry[4] ~= poke.attempt or entry[1] > poke.sequence + 1 then
      call('RPUSH', history, text)
    end
  end
end

-- Makes room for a poke that has said "not yet", if the attempt before it said the same.
function M.drop_last_poke(job)
  local poke = parse(call('LINDEX', key.attempts .. job.id, -1))
  if poke and poke.not_yet then
    call('LTRIM', key.attempts .. job.id, 0, -2)
    job.dropped_pokes = (job.dropped_pokes or 0) + 1
    drop_from_history(poke)
    lib.cancel_requests.discard_run(poke)
  end
end

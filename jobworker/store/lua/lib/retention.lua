-- What keeps a job beyond its own retention: a dependent that may need its outputs, or the rest of its workflow.

-- Looks through a sorted set of ids for a job that was not ended by `cutoff`. Each that was gets the score that
-- `old_score` gives, which is 0 or less, or is removed if that is nil. Returns the time from which the retention
-- of what they need is to count, or nil if there is no such job.
local function needed_until(ids, cutoff, old_score)
  for _ = 1, 10 do
    local id = call('ZREVRANGEBYSCORE', ids, '+inf', '(0', 'LIMIT', 0, 1)[1]
    if not id then
      return nil
    end
    local job = lib.records.load(id)
    if job and not (lib.ENDED[job.state] and job.changed_at <= cutoff) then
      return lib.ENDED[job.state] and job.changed_at or now
    end
    local score = old_score(job)
    if score then
      call('ZADD', ids, score, id)
    else
      call('ZREM', ids, id)
    end
  end
  return cutoff -- The next chunk of the sweep looks at the rest.
end

-- Something else may keep an old dependent, which a retry must then still find.
local function score_of_old_dependent(job)
  return job and '-' .. job.order
end

local function score_of_old_step(job)
  return ({failed = 0, unknown = -1})[job and lib.firings.outcome_of(job) or 'failed']
end

-- Whether the job's dependents are still to hear, through it, of what happens further upstream.
local function carries_news(job)
  return not job.damaged and lib.upstream.is_upstream_active(job)
    or call('ZSCORE', key.due .. lib.notes.DEPENDENTS_LANE, 'behind:' .. job.id)
end

local function kept_for_dependents(job, cutoff)
  return job.needed and (carries_news(job) and now or needed_until(key.behind .. job.id, cutoff, score_of_old_dependent))
end

-- The time from which an ended job's retention is to count instead of its end, or nil if it may go.
-- A workflow's jobs stay for as long as it does, so that it can be shown and retried whole.
function M.kept_from(job, cutoff)
  return job.workflow and tonumber(call('ZSCORE', key.workflow_ends, job.workflow)) or kept_for_dependents(job, cutoff)
end

-- Drops a workflow once all its jobs are past retention or gone. Returns whether it has more of them to look at.
function M.drop_workflow(id, cutoff)
  local name, next_page, needed = unpack(call('HMGET', key.workflow .. id, 'key', 'next_page', 'needed'))
  local kept = next_page and now or needed_until(key.steps .. id, cutoff, score_of_old_step)
    or kept_for_dependents({id = id, needed = needed}, cutoff)
  if kept then
    call('ZADD', key.workflow_ends, digits(kept), id)
    return kept == cutoff
  end
  local head, fired_by, time = unpack(call('HMGET', key.workflow .. id, 'head', 'schedule', 'scheduled_at'))
  local worst = first_score(key.steps .. id)
  if fired_by then
    lib.firings.remember_outcome(fired_by, tonumber(time), id, not worst and 'succeeded' or worst < 0 and 'unknown'
      or 'failed')
  end
  if name then
    lib.firings.remember_key((parse(head) or {}).labels, name, id, not worst)
    lib.workflow_keys.replace_owner(name, id)
  end
  call('UNLINK', key.workflow .. id, key.steps .. id, key.unsuccessful .. id, key.on_end .. id, key.behind .. id)
  call('ZREM', key.workflows, id)
  return false
end

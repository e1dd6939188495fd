-- Reads the same page of the dependents of each of these jobs, and says which of them a retry would run again.
local count, dependents = 0, {}
for _, upstream in ipairs(args.ids) do
  local whole = args.first == 0 and lib.awaited.awaited_whole(upstream)
  if whole then -- The caller then reads what is behind that.
    dependents[#dependents + 1] = {whole, false, true}
  end
  for _, id in ipairs(call('ZRANGE', key.behind .. upstream, args.first, args.first + args.limit - 1)) do
    local job = lib.records.load(id)
    count = count + 1
    -- A step stands for its items. A rerun may have given a job another `after`.
    if job and not job.item_of and call('ZSCORE', key.after .. id, upstream) then
      local never_ran = lib.ENDED[job.state] and (job.error_kind == 'upstream' or job.error_kind == 'skipped')
      dependents[#dependents + 1] = {id, lib.dependents.has_result_to_replace(job), never_ran or false}
    end
  end
end
return {count = count, dependents = dependents}

-- Finds a step with for_each that needs a worker. If that one fails or dies, the step is due again later.
local PATIENCE = 10 * 1000
local lane = lib.fan_outs.FAN_OUTS_LANE
for _, id in ipairs(call('ZRANGEBYSCORE', key.due .. lane, '-inf', digits(now), 'LIMIT', 0, 100)) do
  local step, record = lib.records.load(id)
  local work = step and lib.fan_outs.work_for(step)
  if work then
    lib.lanes.schedule(lane, id, now + PATIENCE)
    local text = work ~= 'gather' and call('HGET', key.for_each .. id, work == 'read' and 'source' or 'list')
    return {work = work, step = text_out(record), text = text_out(text or ''), made = call('ZCARD', key.items .. id)}
  end
  lib.lanes.unschedule(lane, id)
end

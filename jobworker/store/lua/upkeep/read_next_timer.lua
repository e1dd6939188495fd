-- Finds the next moment at which a delay or a time limit runs out.
local time = earlier(first_to_come(key.timers), first_to_come(key.run_timers))
time = earlier(time, first_to_come(key.late_timers))
time = earlier(time, first_to_come(key.due .. lib.workflows.WORKFLOWS_LANE))
time = earlier(time, first_to_come(key.due .. lib.fan_outs.FAN_OUTS_LANE))
for _, connection in ipairs(call('SMEMBERS', key.connections)) do
  time = earlier(time, first_to_come(key.delayed .. connection))
end
return time

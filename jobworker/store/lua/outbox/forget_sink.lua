-- Drops a sink's place in the outbox, its dead letters and its lanes. Later kicks trim the outbox in chunks.
local sink = args.sink
local wait = tonumber(call('ZSCORE', key.sinks, sink) or 0) + args.silence - now
if wait > 0 then
  return {wait = wait}
end

local dropped = {changes = lib.outbox.backlog(sink), dead_letters = call('LLEN', key.dead .. sink)}
lib.sinks.drop_sink(sink)
lib.audit.note()
return {dropped = dropped}

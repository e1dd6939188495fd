-- Notes that beat has a tick to send, even if it holds it back because the one before is still waiting.
call('HSET', key.ticks, 'beat', digits(now))

-- Ends a session of the console.
call('DEL', key.session .. args.id)

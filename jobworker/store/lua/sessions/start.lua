-- Keeps a session of the console.
call('SET', key.session .. args.id, text_in(args.session), 'PX', digits(args.lifetime))

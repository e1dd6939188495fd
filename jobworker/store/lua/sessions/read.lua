-- Reads a session of the console, unless it is over.
return text_out(call('GET', key.session .. args.id))

-- Reads jobs by id, or by key within a connection.
local records, connections, waits, item_counts = {}, {}, {}, {}
for number, name in ipairs(args.ids or args.keys) do
  local id = args.ids and name or call('GET', key.keyed .. args.connection .. ':' .. name)
  local job, text = lib.records.load_or_salvage(id or '')
  if job then
    if not job.damaged and call('ZSCORE', key.damaged, id) then
      job.stalled = 'a script failed on its record, as the log of a worker shows. Run `jobworker doctor --store '
        .. '--repair`, or abandon it'
      text = cjson.encode(job)
    end
    connections[job.connection] = true
    lib.waits.note_wait(waits, job)
    item_counts[job.id] = job.items and lib.items.counts(job.id)
  end
  records[number] = text_out(job and text or '')
end
return {
  records = records, problems = lib.waits.problems_of(connections), waits = waits, item_counts = item_counts, now = now,
}

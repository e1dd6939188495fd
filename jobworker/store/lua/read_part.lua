-- Reads what is stored beside a job's record.
-- In:  id; part: spec, outputs, history, attempts or strays; slice, for a spec.
-- Out: whether the job exists; and the part's texts, attached.
local part = key[args.part] .. args.id
local texts
if args.part == 'spec' then
  texts = {spec_of(args.id, args.slice) or spec_of(args.id) or nil}
elseif args.part == 'outputs' then
  texts = {call('GET', part) or nil}
elseif args.part == 'strays' then
  texts = call('HVALS', part)
else
  texts = call('LRANGE', part, 0, -1)
end
for _, text in ipairs(texts) do
  attach(text)
end
return call('EXISTS', key.job .. args.id) == 1

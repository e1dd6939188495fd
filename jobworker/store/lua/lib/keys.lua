-- Every key: its type, its content and how long it lives. source.py writes each out where a script uses it.
-- A lane is "<kind>:<connection or sink>", and a lease is "<lane>:<random>".
local key = {
  -- For as long as the namespace.
  format = prefix .. 'format',            -- string: the format version
  order = prefix .. 'order',              -- string: the newest job's place in the order of creation
  connections = prefix .. 'connections',  -- set: names that have had a job
  ticks = prefix .. 'ticks',              -- hash: when each tick last ran and was last sent, and how far it is
  schedules = prefix .. 'schedules',      -- hash: a schedule's name -> its cursor; name/backfill -> that; /seed
  timetable = prefix .. 'timetable',      -- hash: a schedule's name -> its rule; name/set -> its override; as JSON
  tables = prefix .. 'tables',            -- hash: the same -> its table and its workflow, as JSON
  outcomes = prefix .. 'outcomes:',       -- + schedule; sorted set: stretches of times whose jobs were dropped, by time
  listed = prefix .. 'listed',            -- hash: a schedule's name -> the order of the last job put in `unended`
  unended = prefix .. 'unended:',         -- + schedule; sorted set: its jobs that were not seen to end, by order
  untimed = prefix .. 'untimed:',         -- + schedule; hash: the key of a migrated job or workflow -> its id or 'succeeded'
  counters = prefix .. 'counters',        -- hash: name -> a total that only grows
  audit = prefix .. 'audit',              -- sorted set: the newest actions, as JSON, by their time in microseconds
  lane = prefix .. 'lane:',               -- + lane; hash: its wake-up, back-off and limits

  -- Until `retention` after the job's end.
  job = prefix .. 'job:',                 -- + id; string: the record, as JSON
  spec = prefix .. 'spec:',               -- + id; string, opaque
  later_specs = prefix .. 'later-specs:', -- + id; hash: number -> the spec of a slice after the first
  outputs = prefix .. 'outputs:',         -- + id; string, opaque
  history = prefix .. 'history:',         -- + id; list: one entry for each change
  attempts = prefix .. 'attempts:',       -- + id; list: the record as each earlier attempt left it
  strays = prefix .. 'strays:',           -- + id; hash: remote id -> a run that should not exist
  waiters = prefix .. 'waiters:',         -- + id; set: the waiters for its next ending
  completed = prefix .. 'completed:',     -- + id; set: the Celery tasks that its endings have completed
  on_end = prefix .. 'on-end:',           -- + a job's or a workflow's id; hash: its signature, opaque
  revoked = prefix .. 'revoked:',         -- + id; set: the Celery ids whose revoke has reached it
  keyed = prefix .. 'key:',               -- + connection:key; string: a job's id
  fired = prefix .. 'fired:',             -- + schedule; hash: a time -> the id of its job or workflow
  index = prefix .. 'index:',             -- + connection:state; sorted set: id by order
  label = prefix .. 'label:',             -- + length:name=value; sorted set: id by order
  ids = prefix .. 'ids',                  -- sorted set: every id with score 0, so in lexical order
  ended = prefix .. 'ended',              -- sorted set: id by its end
  with_strays = prefix .. 'with-strays',  -- sorted set: id by when its last stray was found
  damaged = prefix .. 'damaged',          -- sorted set: id by when it was set aside
  after = prefix .. 'after:',             -- + id; sorted set: the jobs that it runs after, by how each stands
  after_names = prefix .. 'after-names:', -- + id; string, opaque: their ids by name
  behind = prefix .. 'behind:',           -- + id; sorted set: those after a job, workflow or time, by order; old ones by -order
  filled = prefix .. 'filled:',           -- + id; hash: an attempt's spec, with ${after...} filled in
  for_each = prefix .. 'for-each:',       -- + id; hash, opaque: a step's `source` as written, and its last `list`
  items = prefix .. 'items:',             -- + id; sorted set: the items of that list, by how each stands
  item = prefix .. 'item:',               -- + id; string, opaque: an item's value and index
  linked = prefix .. 'linked',            -- sorted set: id of either kind of job, by how it was last noted to stand
  workflow = prefix .. 'workflow:',       -- + its id; hash: its record and steps, until all its jobs are past retention
  steps = prefix .. 'steps:',             -- + its id; sorted set: its jobs by order; past retention, bad ones by 0
  unsuccessful = prefix .. 'unsuccessful:', -- + its id; sorted set: its jobs that have not succeeded, worst first
  workflow_ends = prefix .. 'workflow-ends', -- sorted set: a workflow's id by when its retention counts from
  workflow_key = prefix .. 'workflow-key:', -- + key; string: its workflows' ids, between spaces
  workflows = prefix .. 'workflows',      -- sorted set: a workflow's id by order

  -- While there is work to do.
  waiting = prefix .. 'waiting:',         -- + connection; set: the ids that wait for other jobs
  unlinked = prefix .. 'unlinked:',       -- + id; list: pages of ids that are not yet in its `after`
  note_cursors = prefix .. 'note-cursors', -- hash: id -> the order of the last dependent that was told of it
  clean_ups = prefix .. 'clean-ups',      -- sorted set: the id of a clean-up whose run is stale, by its generation
  held_by = prefix .. 'held-by:',         -- + such an id; set: the retried jobs that wait for that run to end
  draft = prefix .. 'draft:',             -- + a workflow's id; hash: number -> a page of jobs to make
  queue = prefix .. 'queue:',             -- + connection; sorted set: order..id by -priority
  delayed = prefix .. 'delayed:',         -- + connection; sorted set: id by when it may start
  timers = prefix .. 'timers',            -- sorted set: id by its deadline, or the end of its slice's wait
  run_timers = prefix .. 'run-timers',    -- sorted set: the id of a job with a run, by its deadline or run_timeout
  late_timers = prefix .. 'late-timers',  -- sorted set: id by when it is late
  due = prefix .. 'due:',                 -- + lane; sorted set: an id or a cancel request by when it is due
  backoff = prefix .. 'backoff:',         -- + lane; sorted set: like `due`, for those whose last call failed
  failures = prefix .. 'failures:',       -- + lane; hash: an id or a cancel request -> its failed calls, as JSON
  agenda = prefix .. 'agenda',            -- sorted set: a connection's lane by when a sweep should look at it
  turns = prefix .. 'turns:',             -- + lane; set: the leases that are good
  leases = prefix .. 'leases',            -- sorted set: lease by its expiry
  claims = prefix .. 'claims:',           -- + lease; set: what it took from `due` or `queue`
  slots = prefix .. 'slots:',             -- + connection; set: the slots that schedulers have assigned
  parked = prefix .. 'parked:',           -- + sink; set: the ids that wait for its assignment
  schedulers = prefix .. 'schedulers',    -- set: the sinks that have parked jobs
  scopes = prefix .. 'gates',             -- string, expiring: the schedulers' scopes
  waiter = prefix .. 'waiter:',           -- + task id; hash: its request, progress, job and ending
  ending = prefix .. 'ending:',           -- + ending; hash: a copy of the job, and how many waiters need it
  unclaimed = prefix .. 'unclaimed:',     -- + ending; set: its waiters that no turn has taken yet
  endings = prefix .. 'endings',          -- sorted set: endings with such waiters, by when one was last taken
  permits = prefix .. 'pace:',            -- + connection; string, expiring: when the rate limit is next free
  watch = prefix .. 'watch:',             -- + connection:topic; hash, expiring: who watches it, and their cursor

  -- The rules of admission, for as long as a config or an operator has them.
  rules = prefix .. 'rules',              -- hash: 'connection:' or 'limit:' + name -> its rule, as JSON; 'version'
  sizes = prefix .. 'sizes',              -- hash: a connection or a limit -> its configured max_active
  overrides = prefix .. 'overrides',      -- hash: the same -> the max_active that an operator has set
  ruled = prefix .. 'ruled',              -- set: the connections that have shares or limits

  -- While a connection with rules has jobs. pools.lua, lines.lua and convoys.lua explain these.
  places = prefix .. 'places:',           -- + pool; set: the ids of the jobs that have a place in it
  pool = prefix .. 'pool:',               -- + pool; hash: each share's use, weight and entry in `shares`
  shares = prefix .. 'shares:',           -- + convoy if any, pool; sorted set: the shares that wait, by use over weight
  heads = prefix .. 'heads:',             -- + length:pool or convoy, share; sorted set: its lines, by their first job
  line = prefix .. 'line:',               -- + line; sorted set: like `queue`
  lines = prefix .. 'lines',              -- hash: line -> what it needs and where it waits, as JSON
  convoys = prefix .. 'convoys',          -- hash: convoy -> the same
  demand = prefix .. 'demand:',           -- + connection; hash: bucket -> how many lines need it
  lined = prefix .. 'lined:',             -- + connection; hash: id -> its line, as JSON
  placed = prefix .. 'placed:',           -- + connection; hash: id -> its pools, as JSON
  admitted = prefix .. 'admitted:',       -- + connection; sorted set: queued ids that have their places, by since when
  admitting = prefix .. 'admitting',      -- set: the connections that may have such ids
  reserved = prefix .. 'reserved',        -- hash: bucket -> the line or convoy that one of its places is kept for
  freed = prefix .. 'freed',              -- sorted set: buckets that may have a place for a line, narrow ones first
  crowded = prefix .. 'crowded:',         -- + limit; set: its buckets at which lines wait
  limit_use = prefix .. 'limit-use',      -- hash: 'active:' or 'waiting:' + limit -> how many jobs
  rescans = prefix .. 'rescans',          -- hash: a limit whose size has changed -> a cursor in `crowded`
  rebuilds = prefix .. 'rebuilds',        -- hash: a connection whose rules have changed -> how far it is, as JSON
  wipe = prefix .. 'wipe',                -- string: the cursor of a scan that drops all lines and pools, for a repair

  -- While a worker's heartbeat lasts.
  workers = prefix .. 'workers',          -- sorted set, expiring: host/node by when its heartbeat expires
  worker = prefix .. 'worker:',           -- + host/node; string, expiring: its report, as JSON

  -- Until its person signs out, or its time is up.
  session = prefix .. 'session:',         -- + a hash of its cookie; string, expiring, opaque

  -- Notifications. Changes are numbered from 0, and a sink's cursor is the next that it needs.
  outbox = prefix .. 'outbox',            -- list: records, until every sink has had them
  outbox_head = prefix .. 'outbox-head',  -- string: the number of the outbox's first change
  sinks = prefix .. 'sinks',              -- sorted set: name by when a worker last had it configured
  at_once = prefix .. 'at-once',          -- set: the sinks that do not wait for a kick
  dead = prefix .. 'dead:',               -- + sink; list: its newest dead letters, while the sink lasts
  replay = prefix .. 'replay:',           -- + sink; list: records to send again

  -- While the store is being migrated.
  migration = prefix .. 'migration',      -- hash: the cursors of the scans, and the run of Redis that gave them
  unmigrated = prefix .. 'unmigrated',    -- list: the keys that the scan has found, and that are still to be converted
  old_texts = prefix .. 'old-texts',      -- list: where the specs and outputs are that Python is to convert, as JSON

  changed = prefix .. 'changed:',         -- + id; a channel, not a key
}

name: nightly
deadline: 6h
defaults: { connection: local }

steps:
  # A sensor: while this command fails, the answer is "not yet".
  wait:
    poke_interval: 1s
    spec: { command: [test, -e, inbox.csv] }

  list:
    after: wait
    spec: { python: "steps:regions" }

  # One job for each region, two at a time.
  load:
    after: list
    for_each: after.list.outputs.regions
    max_active: 2
    spec: { python: "steps:load", args: { region: "${item}" } }

  total:
    after: load
    spec: { python: "steps:total", args: { parts: { $value: after.load.outputs.results } } }

  # Skipped on most nights.
  refunds:
    after: total
    if: after.total.outputs.refunds > 0
    spec: { script: "grep ',-' inbox.csv > refunds.csv" }

  ask:
    after: [total, refunds]
    when: none_failed
    approval: "Publish ${after.total.outputs.orders} orders worth ${after.total.outputs.amount}?"

  publish:
    after: [total, ask]
    spec:
      env: { TOTALS: "${after.total.outputs}" }
      script: echo "$TOTALS" > published.json

  # It runs after a failure, a rejection or a cancel too.
  clean:
    after: publish
    when: always
    spec: { command: [rm, -rf, scratch] }

name: word-count
params: { pages: ../../docs }
steps:
  collect:
    connection: local
    spec:
      env: { PAGES: "${params.pages}" }
      script: |
        rm -rf out && mkdir out
        cat "$PAGES"/*.md "$PAGES"/*/*.md > out/manual.txt

  archive:
    connection: local
    after: [collect]
    spec: { command: [tar, -czf, out/manual.tar.gz, -C, out, manual.txt] }

  # The pause leaves time to kill the worker. It appends, so a second run would double every count.
  split:
    connection: local
    after: [collect]
    spec:
      script: |
        export LC_ALL=C
        tr -cs A-Za-z '\n' < out/manual.txt | tr A-Z a-z >> out/words.txt
        sleep 3

  count:
    connection: local
    after: [split]
    spec: { python: "steps:count", args: { path: out/words.txt } }

  report:
    connection: local
    after: [count, archive]
    retries: 1
    retry_delay: 1s
    spec:
      python: "steps:report"
      args:
        path: out/report.txt
        words: { $value: after.count.outputs.words }
        commonest: "${after.count.outputs.commonest}"

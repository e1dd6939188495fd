def step(*after, spec=None, **options):
    return {"connection": "etl", "spec": spec or {}, "after": list(after), **options}


def attempts(flow):
    return {name: job.attempt for name, job in flow.refresh().jobs.items()}

FROM python:3.13-slim

# tini collects the processes of ended commands, which a worker that is process 1 would leave as zombies.
RUN apt-get update && apt-get install --yes --no-install-recommends tini procps openssh-client \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 10001 jobworker

WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY jobworker jobworker
RUN pip install --no-cache-dir --constraint requirements.lock ".[otlp,sql]"

# By number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/jobworker
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["tini", "-s", "--", "jobworker"]
CMD ["worker"]

# Needs ./jobworker.toml. Secrets that it names with { env = "..." } go in ./.env.
x-jobworker: &jobworker
  build: .
  init: true
  restart: unless-stopped
  environment:
    JOBWORKER_CONFIG: /etc/jobworker.toml
    JOBWORKER_REDIS_URL: redis://redis:6379/0
  volumes:
    - type: bind
      source: ./jobworker.toml
      target: /etc/jobworker.toml
      read_only: true
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      retries: 30

  worker:
    <<: *jobworker
    command: worker
    stop_grace_period: 35s
    env_file:
      - path: .env
        required: false

  beat:
    <<: *jobworker
    command: beat

  flower:
    <<: *jobworker
    command: flower --address 0.0.0.0
    ports: ["127.0.0.1:5555:5555"]

volumes:
  redis:

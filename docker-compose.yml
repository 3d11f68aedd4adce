# The full stack. docs/deploying.md says how to start it.
name: hearth

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

x-hearth: &hearth
  <<: *service
  build: {context: ., dockerfile: deploy/Dockerfile}
  image: hearth:local
  init: true
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 20s
  env_file: [.env]
  environment:
    HEARTH_HOME: /var/lib/hearth/home
    HEARTH_CACHE: /var/lib/hearth/cache
    HEARTH_HOST: 0.0.0.0
    HEARTH_PORT: 8274
    HEARTH_PUBLIC_URL: ${HEARTH_PUBLIC_URL:-http://127.0.0.1:8274}
    HEARTH_DATABASE_URL: postgresql://hearth:${POSTGRES_PASSWORD:?Set it in .env, to the output of openssl rand -hex 24}@postgres/hearth
    HEARTH_TEMPORAL_ADDRESS: temporal:7233
    HEARTH_OPENFGA_URL: http://openfga:8080
    HEARTH_OPENFGA_TOKEN: ${OPENFGA_KEY:?Set it in .env, to the output of openssl rand -hex 24}
  volumes: ["hearth:/var/lib/hearth"]
  tmpfs: [/tmp]
  networks: [default, storage]
  depends_on:
    postgres: {condition: service_healthy}
    temporal: {condition: service_healthy}
    openfga: {condition: service_healthy}

services:
  hearth:
    <<: *hearth
    ports: ["127.0.0.1:8274:8274"]

  worker:
    <<: *hearth
    command: [worker, --health]  # for the image's health check

  postgres:
    <<: *service
    image: pgvector/pgvector:0.8.1-pg18
    command: [postgres, -c, log_min_error_statement=panic, -c, log_error_verbosity=terse]  # no message text in its log
    environment:
      POSTGRES_USER: hearth
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 256m
    networks: [storage]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, hearth], interval: 5s, retries: 20}

  temporal:
    <<: *service
    image: temporalio/temporal:1.7.3
    command: [server, start-dev, --headless, --ip, 0.0.0.0, --db-filename, /home/temporal/temporal.db]
    environment:
      TEMPORAL_VERSION_CHECK_DISABLED: "1"  # or it calls its makers
    volumes: ["temporal:/home/temporal"]
    networks: [storage]
    healthcheck: {test: [CMD, temporal, operator, cluster, health], interval: 5s, retries: 20}

  openfga:
    <<: *service
    image: openfga/openfga:v1.15.1
    command: [run]  # in memory: hearth fills it again from Postgres
    environment:
      OPENFGA_AUTHN_METHOD: preshared
      OPENFGA_AUTHN_PRESHARED_KEYS: ${OPENFGA_KEY:?}
      OPENFGA_PLAYGROUND_ENABLED: "false"
    networks: [storage]
    healthcheck: {test: [CMD, /usr/local/bin/grpc_health_probe, "-addr=127.0.0.1:8081"], interval: 5s, retries: 20}

  litellm:
    <<: *service
    profiles: [litellm]
    image: ghcr.io/berriai/litellm:v1.109.1
    # Compose would ask for a required variable even with the profile off, so the container does.
    entrypoint: [sh, -c, ': "$${LITELLM_MASTER_KEY:?Set it in .env}"; exec litellm --config /etc/litellm.yaml']
    env_file: [{path: .env.litellm, required: false}]
    environment:
      LITELLM_MASTER_KEY: ${LITELLM_MASTER_KEY:-}
    volumes: ["./config/litellm.yaml:/etc/litellm.yaml:ro"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4000/health/liveliness')"]
      start_period: 60s

  searxng:
    <<: *service
    profiles: [searxng]
    image: searxng/searxng:2026.11.21-c6ee3e9fd
    environment:
      SEARXNG_SECRET: ${SEARXNG_SECRET:-ultrasecretkey}  # with this value, SearXNG refuses to start
    volumes: ["./deploy/searxng.yaml:/etc/searxng/settings.yml:ro"]
    healthcheck: {test: [CMD, wget, -q, --spider, "http://127.0.0.1:8080/healthz"]}

networks:
  storage: {internal: true}

volumes:
  hearth:
  postgres:
  temporal:

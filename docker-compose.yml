# See docs/deployment.md. Passwords come from .env, and none has a default.
name: rehearsal

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-rehearsal: &rehearsal
  <<: *confined
  build: .
  user: "10001"
  init: true
  shm_size: 2gb # the sandboxes' data
  env_file: [{path: .env, required: false}]
  environment:
    REHEARSAL_STORE: s3://rehearsal/main
    REHEARSAL_DAGSTER_HOME: /opt/rehearsal/deploy/dagster
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://dagster:${DAGSTER_DB_PASSWORD:?}@dagster-db/dagster
    CELERY_BROKER_URL: &redis redis://:${QUEUE_PASSWORD:?}@queue:6379/0
    CELERY_RESULT_BACKEND: *redis
    AWS_ENDPOINT_URL_S3: http://s3:8333
    AWS_ACCESS_KEY_ID: rehearsal
    AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?}
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    - &project
      type: bind
      source: ${PROJECT_FOLDER:?Set it to the folder that holds rehearsal.toml}
      target: /project
      read_only: true
      bind: {create_host_path: false}
  # After the webserver, so that it alone creates Dagster's tables.
  depends_on:
    webserver: {condition: service_healthy}

services:
  webserver:
    <<: *rehearsal
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace /opt/rehearsal/workspace.yaml
    ports: ["127.0.0.1:3000:3000"] # it has no login
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 3000))"]
      interval: 5s
      start_period: 2m
    depends_on:
      dagster-db: {condition: service_healthy}
      queue: {condition: service_started}
      bucket: {condition: service_completed_successfully}

  review:
    <<: *rehearsal
    command: rehearsal review --host 0.0.0.0 --port 3001
    ports: ["127.0.0.1:3001:3001"] # it has no login either
    volumes: [*project, "review:/var/lib/rehearsal"] # its cache

  daemon:
    <<: *rehearsal
    command: dagster-daemon run --workspace /opt/rehearsal/workspace.yaml
    volumes: [*project, "daemon:/var/lib/rehearsal"] # the inbox, and the sensors' cache

  worker:
    <<: *rehearsal
    # A fresh process for each run, forked from one that has the code loaded.
    command: >-
      celery --app dagster_celery.app worker --concurrency 2 --prefetch-multiplier 1
      --max-tasks-per-child 1 --include rehearsal_pipeline.defs.definitions --loglevel INFO
    stop_grace_period: 2m
    deploy: {replicas: 2}

  cli:
    <<: *rehearsal
    profiles: [cli] # for `docker compose run`
    entrypoint: [rehearsal]
    restart: "no"
    volumes: [*project, "cli:/var/lib/rehearsal"]

  dagster-db:
    <<: *confined
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${DAGSTER_DB_PASSWORD:?}
    volumes: ["dagster-db:/var/lib/postgresql/data"]
    healthcheck: &postgres-is-ready
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      start_period: 1m

  queue:
    <<: *confined
    image: redis:8
    user: redis
    command: redis-server --port 6379 --appendonly yes --requirepass ${QUEUE_PASSWORD:?}
    volumes: ["queue:/data"]

  s3:
    <<: *confined
    image: chrislusf/seaweedfs:4.18
    user: "1000:1000"
    # Its other parts ask for no password, so they stay on the container's own loopback.
    entrypoint: [weed]
    command: >-
      server -dir=/data -ip=127.0.0.1 -master.volumeSizeLimitMB=1024 -volume.max=100
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0 -s3.iam=false
    environment:
      AWS_ACCESS_KEY_ID: rehearsal
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?}
    ports: ["127.0.0.1:8333:8333"] # for `rehearsal approve`, beside the owner's key
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 1m

  bucket:
    <<: *rehearsal
    command: python /opt/rehearsal/deploy/create_bucket.py
    restart: "no"
    depends_on:
      s3: {condition: service_healthy}

  sample-db:
    <<: *confined
    profiles: [sample]
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_DB: store
      POSTGRES_PASSWORD: ${PGPASSWORD:-} # it refuses to start with an empty one
      READER_PASSWORD: ${PGPASSWORD:-}
    volumes:
      - ./fixtures/shop/schema.sql:/docker-entrypoint-initdb.d/1-schema.sql:ro
      - ./fixtures/shop/rows.sql:/docker-entrypoint-initdb.d/2-rows.sql:ro
      - ./deploy/sample_reader.sql:/docker-entrypoint-initdb.d/3-reader.sql:ro
    healthcheck: *postgres-is-ready

volumes:
  cli:
  daemon:
  dagster-db:
  queue:
  review:
  s3:

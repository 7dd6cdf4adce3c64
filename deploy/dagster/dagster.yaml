# The instance that the webserver, the daemon, the workers and `rehearsal run` share.
storage:
  postgres:
    # It must begin postgresql+psycopg2://, since Dagster's statements fail under psycopg 3.
    postgres_url: {env: DAGSTER_POSTGRES_URL}

run_launcher:
  module: rehearsal_pipeline.defs.launcher
  class: WatchfulCeleryLauncher
  config:
    broker: {env: CELERY_BROKER_URL}
    backend: {env: CELERY_RESULT_BACKEND}
    default_queue: dagster

run_queue:
  max_concurrent_runs: 4 # workers times their --concurrency
  dequeue_interval_seconds: 1
  tag_concurrency_limits:
    - {key: dagster/partition, value: {applyLimitPerUniqueValue: true}, limit: 1}

# Fails the run of a dead worker. Its sensor then starts another.
run_monitoring:
  enabled: true
  poll_interval_seconds: 15
  start_timeout_seconds: 600
  max_runtime_seconds: 14400
  free_slots_after_run_end_seconds: 60

sensors: {use_threads: true, num_workers: 8}

# The webserver cannot read a worker's disk. Run logs are in PostgreSQL all the same.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

local_artifact_storage:
  module: dagster._core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir: {env: REHEARSAL_HOME}

telemetry: {enabled: false}
nux: {enabled: false}

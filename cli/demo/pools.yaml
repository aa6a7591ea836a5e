# The demo's pools. More jobs want `default` than it has slots, so it has a queue.
worker:
  worker_pool: {driver: fake, min: 2, max: 4, warm: 1, ttl_ms: 300000}
pools:
  sandboxes:
    worker_pool: {driver: fake, min: 2, max: 3}
  gpu:
    worker_pool:
      driver: fake
      max: 3
      idle_reap_ms: 20000
      reap_interval_ms: 5000
      # Three machines can spend at most 259,200 seconds in a day.
      spend: {max_concurrent_workers: 3, daily_worker_seconds: 270000, max_worker_seconds: 2000000}

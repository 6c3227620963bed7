version: 1

platforms:
  lab:
    simulated:
      start_up: 2s
      initial_replicas: 2
      concurrency: 5
      load:
        wave: { mean: 60, swing: 0.75, period: 40s, noise: 0.1 }

ceiling: { fuel: 2000000000, memory: 128MiB }
compile: { time: 5m, memory: 1GiB }
api: { requests_per_second: 200, policies_size: 1GiB }
retention: { history: 3650d, decisions: 3650d, decisions_size: 64MiB, quiet_share: 0.1, series: 3650d }

scalers:
  - name: shop
    policies:
      - { name: load, policy: c.wasm, settings: { goal: 10, cooldown_s: 3 } }
      - { name: budget, policy: formula, as: cap, settings: { replicas: 11 } }
    fallback: { policy: steps, settings: { rules: [{ when: { ongoing_requests: { above: 90 } }, add: 1, wait_s: 60 }] } }
    platform: lab
    tick: 1s
    limits: { fuel: 50000000, wall_time: 2s, state: 16KiB }
    targets:
      - name: web
        resource: shop-web
        min: 1
        max: 12
        price_per_hour: 0.4
        guardrails:
          up: { step: 4, rate: { replicas: 30, per: 1m } }
          down: { step: 50%, cooldown: 2s }
          shrink_on_missing_metric: false
          outage: { after: 10m, replicas: 4 }
          return_to_min: true
        metrics:
          - { name: ongoing_requests, window: 2s, over_window: mean, max_age: 1m, depth: 2h }
          - { name: backlog, source: push, optional: true, if_nan: 0 }

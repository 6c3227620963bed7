defaults:
  tick: 15s
  settings: { metric: rps, per_replica: 50 }
  targets:
    - name: web
      desired: 21
      min: 0
      offer: { start_up: 2m }
      metrics:
        rps: { value: 1000, past: [{ for: 6h, value: 1000 }] }

scenarios:
  - name: a steady load gets what it needs, in cheap ticks
    steps:
      - expect:
          replicas: 21
          reason: [rps at 1000, forecast 1000 in 120 s, headroom, objective of 1%, at 50 a replica]
      - for: 20m
        expect: { replicas: 21, max_fuel: 400000 }

  - name: a surprise is met at once with room for its backlog, and that outlasts a restart
    steps:
      - for: 1m
      - metrics: { rps: 3000 }
        expect: { replicas: 90..100, reason: [forecast 3000, a backlog to clear] }
      - restart: true
        metrics: { rps: 1000 }
        for: 45s
        expect: { replicas: 90..100 }
      - after: 10m
        expect: { replicas: 20..30 }

  - name: an outage is not a lull
    steps:
      - for: 20m
      - restart: 2m
        metrics: { rps: 100 }
        for: 45s
        expect: { replicas: 21 }
      - restart: 1h
        for: 45s
        expect: { replicas: 21 }
      - after: 30m
        expect: { replicas: ..10 }

  - name: no data, no decision
    steps:
      - metrics: { rps: null }
        for: 30m
        expect: { proposed: 21, unable: rps is missing }

  - name: goes to zero and back
    steps:
      - metrics: { rps: 0 }
        for: 14m
        expect: { replicas: 1.. }
      - after: 2m
        expect: { replicas: 0 }
      - metrics: { rps: 1 }
        expect: { replicas: 1..3 }

  - name: a dry run shows the count that it would shrink to, on every tick
    given: { dry_run: true }
    steps:
      - metrics: { rps: 250 }
        for: 30m
      - for: 3m
        expect: { proposed: ..12, replicas: 21 }

  - name: a percentage is not taken for a share
    steps:
      - set: { settings: { objective: 1 } }
        expect: { refused: 1% is 0.01 }
---
defaults:
  tick: 15s
  targets:
    - name: web
      desired: 10
      offer: { start_up: 10m }

scenarios:
  - name: with weeks of series, it is ready for the daily rise on its first day
    given:
      now: 2026-01-05T07:30:00Z
      targets:
        - metrics:
            load:
              value: 10
              past:
                - { for: 28d, every: 8h, values: [10, 100, 10] }
                - { for: 450m, value: 10 }
    steps:
      - for: 15m
        expect: { replicas: 10..15, max_fuel: 300000000 }
      - after: 15m
        expect: { ready: 95..115 }

  - name: with no series, it follows the load with some headroom
    given:
      targets: [{ metrics: { load: 40 } }]
    expect: { replicas: 42..50 }

  - name: noisy load gets more headroom for a stricter objective
    given:
      targets:
        - metrics:
            load:
              value: 50
              past: [{ for: 2d, values: [50, 41, 62, 55, 38, 47, 75, 52, 44, 58, 49, 36, 66] }]
    steps:
      - set: { settings: { objective: 0.2 } }
        expect: { replicas: ..64 }
      - set: { settings: { objective: 0.001 } }
        expect: { replicas: 70..100 }

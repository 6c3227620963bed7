platforms:
  demo:
    simulated:
      start_up: 60s
      initial_replicas: 4
      load:
        wave: { mean: 40, swing: 0.75, period: 2h, noise: 0.15 }

scalers:
  - name: shop
    policy: ray-serve
    platform: demo
    settings: { target_ongoing_requests: 4, upscale_delay_s: 30, downscale_delay_s: 300 }
    targets:
      - name: web
        min: 2
        max: 40
        guardrails:
          down: { step: 25% }

  # stage.rs starts a shadow here, and adds a scaler whose policy faults.
  - name: search
    policy: ray-serve
    platform: demo
    tick: 30s
    settings: { target_ongoing_requests: 8, upscale_delay_s: 30, downscale_delay_s: 300 }
    targets:
      - { name: query, min: 2, max: 30 }

  - name: chat
    policy: ray-serve
    platform: demo
    tick: 1m
    settings:
      target_ongoing_requests: 12
      targets:
        embedder: { target_ongoing_requests: 24 }
    targets:
      - { name: model, min: 1, max: 5 }
      - { name: embedder, min: 1, max: 6 }

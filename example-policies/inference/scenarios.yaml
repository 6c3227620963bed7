defaults:
  tick: 15s
  settings: { ttft_s: 2, tbt_s: 0.1 }
  targets:
    - name: model
      desired: 4
      min: 0
      max: 40
      offer: { start_up: 5m }
      metrics:
        arrivals: 10
        completed: 10
        running: 120
        waiting: 0
        kv_cache: 2.8
        prompt_tokens: 10000
        generation_tokens: 2000

scenarios:
  - name: says what a replica can do, and what limits it
    steps:
      - for: 2m
        expect:
          replicas: 4..6
          reason: [10 requests a second, 1000 tokens in and 200 out, limited by its KV cache]
          max_fuel: 500000

  - name: grows for what arrives, and for what has waited
    steps:
      - for: 2m
      - metrics: { arrivals: 20, waiting: 300 }
        expect: { replicas: 10..20, reason: a backlog to clear }

  - name: goes to zero, and wakes with the servers' metrics gone
    steps:
      - for: 5m
      - metrics:
          { arrivals: 0, completed: 0, running: 0, kv_cache: 0, prompt_tokens: 0, generation_tokens: 0 }
        after: 20m
        expect: { replicas: 0 }
      - metrics: { running: null, waiting: null, kv_cache: null, completed: null }
        expect: { replicas: 0, unable: [] }
      - metrics: { arrivals: 0.1 }
        expect: { replicas: 1..3 }

  - name: a broken scrape that reads as 0 is not an idle model
    steps:
      - for: 10m
      - metrics: { completed: 0, running: 0, kv_cache: 0, prompt_tokens: 0, generation_tokens: 0 }
        after: 1h
        expect: { replicas: 4.., unable: the servers report none }

  - name: milliseconds are not taken for seconds
    steps:
      - set: { settings: { tbt_s: 100 } }
        expect: { refused: 200 ms is 0.2 }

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
      - after: 3m
        expect:
          replicas: 4..6
          reason: [10 requests a second, 1000 tokens in and 200 out, limited by tbt_s]
          max_fuel: 500000

  - name: grows for what arrives, and for what has waited
    steps:
      - for: 3m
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
        expect: { replicas: 4.., unable: the servers report no answers }

  - name: nor is a gateway that reads 0 while the servers work
    steps:
      - for: 10m
      - metrics: { arrivals: 0 }
        after: 1h
        expect: { replicas: 3.. }
      - metrics: { completed: 0 }
        after: 10m
        expect: { replicas: 3.. }

  - name: the first answer is not taken for the rule
    steps:
      - metrics: { completed: 0.02, generation_tokens: 60 }
        for: 30s
        expect: { replicas: 4, reason: learning }
      - metrics: { completed: 10, generation_tokens: 2000 }
        for: 10m
        expect: { replicas: 4..8 }

  - name: until it has learned, it grows while requests wait
    given: { targets: [{ start_up: 5m, metrics: { completed: 0, waiting: 60 } }] }
    steps:
      - for: 4m
        expect: { replicas: 6 }

  - name: milliseconds are not taken for seconds
    steps:
      - set: { settings: { tbt_s: 100 } }
        expect: { refused: 200 ms is 0.2 }

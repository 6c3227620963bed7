# Every language's conformance policy must pass these:
#   trimtab test tests/policies/conformance --policy LANGUAGE/policy.wasm
# A digest covers all that the policy saw. When one differs, compare the log with the Rust policy's.
policy: rust/policy.wasm

defaults:
  now: 2026-03-02T09:00:00Z
  targets: [{ name: web, desired: 3, min: 1, max: 30 }]

scenarios:
  - name: an empty context
    expect:
      reason: digest 28e3595b call 1
      log: ['settings "" 0', "offer [] - - -"]

  - name: every part of the context
    given:
      tick: 15s
      seed: 18446744073709551615
      settings: { label: "é \"quoted\" 😀", factor: 2.007 }
      targets:
        - name: web
          desired: 20
          metrics:
            load:
              value: 12.5
              age: 5s
              past:
                - { for: 6m, every: 20s, values: [1, 2.5, -4, 8] }
                - { for: 2m, value: null }
                - { for: 4m, value: 10, to: 14 }
            cpu:
              window: 1m
              readings:
                - { replica: a, value: 0.25, window: 30s, age: 20s }
                - { replica: a, container: app, value: 0.2, window: 30s }
                - { replica: b, container: proxy, value: 1e-3 }
            queue: { value: null, optional: true }
          history:
            - { at: 2h ago, before: 1, after: 2 }
            - { at: 50m ago, before: 2, after: 25, cause: outside, reason: by hand, settled: 48m ago }
            - { at: 30m ago, before: 25, after: 10, cause: operator, reason: pinned }
            - { at: 20m ago, before: 10, after: 12, cause: fallback }
            - { at: 5m ago, before: 12, after: 20, reason: "naïve ↑", settled: null }
          last_verdict: { at: 15s ago, proposed: 44.5, allowed: 20, rules: [step, max] }
          replicas:
            - id: a
              started: 3h ago
              ready_changed: 170m ago
              capacity: { cpu: 500m, memory: 1Ti }
              allocated: { cpu: 100m, nvidia.com/mig-1g.5gb: 1 }
            - { id: b, idle_since: 7m ago }
            - { id: c, phase: pending }
            - { id: d, phase: stopping }
            - { id: e, phase: failed, ready_changed: null }
            - { id: f, protected: true }
          containers:
            - { replica: a, name: app, requests: { cpu: 250m, memory: 64Mi } }
            - { replica: b, name: proxy }
          offer:
            capacity: { cpu: 4, memory: 16Gi }
            price_per_hour: 0.25
            start_up: 90s
            unavailable_until: in 5m
        - { name: модель, desired: 0, min: 0, max: 4 }
      pending:
        - { needs: { cpu: 2 }, targets: [web], since: 1m ago }
        - { needs: { nvidia.com/gpu: 8, cpu: 96 }, count: 4, gang: training, spread: true }
    steps:
      - expect:
          reason: digest a265981b call 1
          remove: { web: e }
          log:
            - context 1772442000000 15000 1
            - settings "é "quoted" 😀" 2007
            - seed 18446744073709551615
            - target "web" 20 4 3 1 30 1772441700000 1772440200000
            - metric "load" 1772441995000 12500
            - metric "queue" - -
            - newest "a" "" 1772441980000 30000 250
            - event 1772439000000 2 25 "outside" "by hand" 1772439120000
            - verdict 1772441985000 44500 20 ["step","max"]
            - replica "c" "pending" 0 - - - 0 ["cpu"=4000,"memory"=17179869184000] []
            - container "a" "app" ["cpu"=250,"memory"=67108864000]
            - offer ["cpu"=4000,"memory"=17179869184000] 250 90000 1772442300000
            - pending ["nvidia.com/gpu"=8000,"cpu"=96000] 4 ["web","модель"] "training" 1 1772442000000
      - after: 1m
        expect: { reason: digest b5f1c6e0 call 6 }

  - name: state, history and series outlive a restart
    given:
      targets: [{ start_up: 20s, metrics: { load: { values: [1, 5, 3], each: 0.5, window: 30s } } }]
    steps:
      - after: 2m
        expect: { reason: digest 116962c3 call 13 }
      - restart: 1m
        outside: 25
        expect: { reason: digest 96945d8d call 14 }

  - name: numbers at the edges
    given:
      now: -86400001
      seed: 9007199254740993
      settings: { factor: -1e300 }
      targets:
        - desired: 2147483647
          min: 2147483640
          max: 2147483647
          metrics: { huge: 1.7e308, tiny: 5e-324, negative: -0.0015, zero: 0 }
          last_verdict: { at: 10s ago, proposed: .nan, allowed: 1, rules: [malformed] }
    expect:
      reason: digest 4e2666ab call 1
      log: [seed 9007199254740993, 'nan 1 ["malformed"]']

  - name: twenty targets
    given:
      targets:
        - { name: t01, desired: 1, min: 0, max: 6, metrics: { load: 1.5 } }
        - { name: t02, desired: 2, min: 0, max: 7, metrics: { load: 2.5 } }
        - { name: t03, desired: 3, min: 0, max: 8, metrics: { load: 3.5 } }
        - { name: t04, desired: 4, min: 0, max: 9, metrics: { load: 4.5 } }
        - { name: t05, desired: 5, min: 0, max: 10, metrics: { load: 5.5 } }
        - { name: t06, desired: 6, min: 0, max: 11, metrics: { load: 6.5 } }
        - { name: t07, desired: 7, min: 0, max: 12, metrics: { load: 7.5 } }
        - { name: t08, desired: 8, min: 0, max: 13, metrics: { load: 8.5 } }
        - { name: t09, desired: 9, min: 0, max: 14, metrics: { load: 9.5 } }
        - { name: t10, desired: 10, min: 0, max: 15, metrics: { load: 10.5 } }
        - { name: t11, desired: 11, min: 0, max: 16, metrics: { load: 11.5 } }
        - { name: t12, desired: 12, min: 0, max: 17, metrics: { load: 12.5 } }
        - { name: t13, desired: 13, min: 0, max: 18, metrics: { load: 13.5 } }
        - { name: t14, desired: 14, min: 0, max: 19, metrics: { load: 14.5 } }
        - { name: t15, desired: 15, min: 0, max: 20, metrics: { load: 15.5 } }
        - { name: t16, desired: 16, min: 0, max: 21, metrics: { load: 16.5 } }
        - { name: t17, desired: 17, min: 0, max: 22, metrics: { load: 17.5 } }
        - { name: t18, desired: 18, min: 0, max: 23, metrics: { load: 18.5 } }
        - { name: t19, desired: 19, min: 0, max: 24, metrics: { load: 19.5 } }
    steps:
      - expect: { reason: digest 3e6f018d call 1 }
      - expect: { reason: digest 8d9c4b50 call 2 }

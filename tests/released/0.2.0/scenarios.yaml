# Timelines, and what the policy should do in them. `trimtab test` plays them.
defaults:
  settings: { goal: 10, cooldown_s: 60 }
  targets:
    - { name: web, desired: 2, min: 1, max: 20, metrics: { ongoing_requests: 20 } }

scenarios:
  - name: grows at once, and shrinks after the cooldown
    steps:
      - metrics: { ongoing_requests: 45 }
        expect: { replicas: 5, reason: 45 requests, unable: [] }
      - metrics: { ongoing_requests: 10 }
        for: 50s
        expect: { replicas: 5, reason: cooling down }
      - expect: { replicas: 1 }

  - name: holds, and says that it cannot decide, while the load is unknown
    steps:
      - metrics: { ongoing_requests: null }
        expect: { replicas: 2, reason: unknown, unable: unknown }

  - name: remembers the highest load across a restart
    steps:
      - metrics: { ongoing_requests: 80 }
        expect: { log: new peak, state: { peak: 80 } }
      - restart: true
        metrics: { ongoing_requests: 30 }
        expect: { state: { peak: 80 } }

  - name: refuses a misspelt or impossible setting
    steps:
      - set: { settings: { gaol: 5 } }
        expect: { refused: gaol }
      - set: { settings: { goal: 0 } }
        expect: { refused: goal }

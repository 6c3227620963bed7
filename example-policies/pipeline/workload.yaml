# Three stages, each fed by the one before. The load is made up.
trace: load.csv
min: 1
max: 40
targets:
  - { name: front, service_time: 50ms, concurrency: 4, start_up: 20s, price_per_hour: 0.1 }
  - name: embed
    from: { front: 1 }
    service_time: 300ms
    concurrency: 6
    start_up: 1m
    price_per_hour: 0.5
  - name: model
    # A cache answers the other half.
    from: { embed: 0.5 }
    service_time: 1s
    concurrency: 4
    start_up: 2m..4m
    price_per_hour: 4

# Half a day of a data-processing cluster whose jobs keep a template's memory request, whatever
# their data needs. It is made up: machine shapes and prices are in the proportions that public
# clouds usually have, and nothing here was recorded from a real cluster.
duration: 12h
tick: 30s

pools:
  - name: highcpu
    capacity: { cpu: 16, memory: 32Gi }
    price_per_hour: 0.68
    never_join: 0.02
  - name: standard
    capacity: { cpu: 16, memory: 64Gi }
    price_per_hour: 0.77
    never_join: 0.02
    stock_outs: [{ at: 4h, for: 30m }]
  - name: highmem
    capacity: { cpu: 16, memory: 128Gi }
    price_per_hour: 1.01
    never_join: 0.02
    stock_outs: [{ at: 8h, for: 30m }]
  - name: spot-gpu
    capacity: { cpu: 8, memory: 32Gi, nvidia.com/gpu: 1 }
    price_per_hour: 0.35
    start_up: 4m
    preemptions_per_hour: 0.05

jobs:
  - name: etl
    per_hour: 16
    tasks: 32
    requests: { cpu: 1, memory: 1Gi }
    uses: { cpu: 0.8, memory: 5Gi }
    run_time: 20m
    run_time_variation: 0.3
    pools: &untainted [highcpu, standard, highmem]
  - name: join
    per_hour: 4
    tasks: 16
    requests: { cpu: 2, memory: 4Gi }
    uses: { cpu: 1.5, memory: 12Gi }
    run_time: 25m
    run_time_variation: 0.3
    pools: *untainted
  - name: train
    per_hour: 0.5
    tasks: 4
    gang: true
    requests: { cpu: 6, memory: 24Gi, nvidia.com/gpu: 1 }
    run_time: 40m
    run_time_variation: 0.3

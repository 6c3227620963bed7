# A small cluster whose nodes come and go with its jobs. Made up, like mismatched.yaml.
duration: 12h
tick: 30s

pools:
  - name: highcpu
    capacity: { cpu: 16, memory: 16Gi }
    price_per_hour: 0.57
    never_join: 0.02
  - name: standard
    capacity: { cpu: 16, memory: 64Gi }
    price_per_hour: 0.78
    never_join: 0.02
    stock_outs: [{ at: 4h, for: 30m }]
  - name: highmem
    capacity: { cpu: 16, memory: 128Gi }
    price_per_hour: 1.05
    never_join: 0.02
    stock_outs: [{ at: 8h, for: 30m }]
  - name: spot-gpu
    capacity: { cpu: 8, memory: 32Gi, nvidia.com/gpu: 1 }
    price_per_hour: 0.35
    start_up: 4m
    preemptions_per_hour: 0.05

jobs:
  # Asks for a template's 1 core and 1Gi, whatever its partitions hold.
  - name: etl
    per_hour: 4
    tasks: 32
    requests: { cpu: 1, memory: 1Gi }
    uses: { cpu: 0.8, memory: 3Gi }
    run_time: 15m
    run_time_variation: 0.3
    pools: &untainted [highcpu, standard, highmem]
  # Was sized once, and its data has grown by half since.
  - name: join
    per_hour: 1.5
    tasks: 16
    requests: { cpu: 2, memory: 8Gi }
    uses: { cpu: 1.5, memory: 12Gi }
    run_time: 25m
    run_time_variation: 0.3
    pools: *untainted
  - name: encode
    per_hour: 3
    tasks: 12
    requests: { cpu: 4, memory: 2Gi }
    run_time: 10m
    run_time_variation: 0.3
    pools: *untainted
  - name: train
    per_hour: 0.5
    tasks: 4
    gang: true
    requests: { cpu: 6, memory: 24Gi, nvidia.com/gpu: 1 }
    run_time: 40m
    run_time_variation: 0.3

# Written by `cargo xtask profiles`. The speeds are fitted to data/perf_model.csv of
# Mutinifni/splitwise-sim (MIT licence, copyright 2024 Pratyush Patel): Patel et al., "Splitwise",
# ISCA 2024. The cache is 90% of the GPUs' memory less the weights, at 16 bits.
bloom-176b-a100x8:
  prefill_tokens_per_second: 3377
  prefill_overhead_ms: 28.8
  step_ms: 47.9
  step_ms_per_request: 0.510
  step_ms_per_1000_cached: 0.396
  kv_cache_tokens: 66000
  max_batch: 64
bloom-176b-h100x8:
  prefill_tokens_per_second: 7906
  prefill_overhead_ms: 17.4
  step_ms: 35.4
  step_ms_per_request: 0.342
  step_ms_per_1000_cached: 0.161
  kv_cache_tokens: 66000
  max_batch: 64
llama2-70b-a100x2:
  prefill_tokens_per_second: 2906
  prefill_overhead_ms: 28.5
  step_ms: 55.6
  step_ms_per_request: 0.449
  step_ms_per_1000_cached: 0.365
  kv_cache_tokens: 50000
  max_batch: 64
llama2-70b-a100x4:
  prefill_tokens_per_second: 4288
  prefill_overhead_ms: 18.2
  step_ms: 43.6
  step_ms_per_request: 0.294
  step_ms_per_1000_cached: 0.249
  kv_cache_tokens: 522000
  max_batch: 64
llama2-70b-a100x8:
  prefill_tokens_per_second: 6665
  prefill_overhead_ms: 23.8
  step_ms: 44.2
  step_ms_per_request: 0.283
  step_ms_per_1000_cached: 0.235
  kv_cache_tokens: 1466000
  max_batch: 64
llama2-70b-h100x2:
  prefill_tokens_per_second: 7490
  prefill_overhead_ms: 21.4
  step_ms: 36.9
  step_ms_per_request: 0.304
  step_ms_per_1000_cached: 0.060
  kv_cache_tokens: 50000
  max_batch: 64
llama2-70b-h100x4:
  prefill_tokens_per_second: 10821
  prefill_overhead_ms: 18.0
  step_ms: 28.8
  step_ms_per_request: 0.301
  step_ms_per_1000_cached: 0.080
  kv_cache_tokens: 522000
  max_batch: 64
llama2-70b-h100x8:
  prefill_tokens_per_second: 14539
  prefill_overhead_ms: 22.6
  step_ms: 29.8
  step_ms_per_request: 0.212
  step_ms_per_1000_cached: 0.172
  kv_cache_tokens: 1466000
  max_batch: 64

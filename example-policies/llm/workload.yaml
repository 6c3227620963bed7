# Llama 2 70B on two H100s a replica. The load is made up, and its prompts grow longer at 11:00.
name: model
trace: load.csv
llm: { profile: llama2-70b-h100x2, ttft_objective: 5s, tbt_objective: 200ms }
start_up: 4m..6m
price_per_hour: 8
max: 40

"""Times Ray Serve's autoscaling decision with no cluster.

For each line that it reads, it times one round, and prints the microseconds as JSON.
"""

import json
import logging
import sys
import time
from collections.abc import Callable

from ray.serve._private.autoscaling_state import AutoscalingStateManager
from ray.serve._private.common import (
    RUNNING_REQUESTS_KEY,
    DeploymentHandleSource,
    DeploymentID,
    HandleMetricReport,
    ReplicaID,
    TimeStampedValue,
)
from ray.serve._private.config import DeploymentConfig, ReplicaConfig
from ray.serve._private.deployment_info import DeploymentInfo
from ray.serve.config import AutoscalingConfig

REPLICAS, SAMPLES, CALLS = (int(argument) for argument in sys.argv[1:])
DEPLOYMENT = DeploymentID(name="web", app_name="shop")


def manager_under_steady_load() -> AutoscalingStateManager:
    """One handle has reported 2 requests on each replica, which is the goal."""
    config = AutoscalingConfig(min_replicas=1, max_replicas=100, target_ongoing_requests=2)
    info = DeploymentInfo(
        deployment_config=DeploymentConfig(autoscaling_config=config),
        replica_config=ReplicaConfig.create("shop.web"),
        start_time_ms=0,
        deployer_job_id="",
    )
    manager = AutoscalingStateManager()
    manager.register_deployment(DEPLOYMENT, info, REPLICAS)
    replicas = [ReplicaID(f"replica-{number}", DEPLOYMENT) for number in range(REPLICAS)]
    manager.update_running_replica_ids(DEPLOYMENT, replicas)
    now = time.time()

    def series(value: float) -> list[TimeStampedValue]:
        return [TimeStampedValue(now - SAMPLES + second, value) for second in range(SAMPLES)]

    running = {replica.to_full_id_str(): series(2.0) for replica in replicas}
    report = HandleMetricReport(
        deployment_id=DEPLOYMENT,
        handle_id="handle",
        actor_id="proxy",
        handle_source=DeploymentHandleSource.PROXY,
        queued_requests=series(0.0),
        metrics={RUNNING_REQUESTS_KEY: running},
        timestamp=now,
    )
    manager.record_request_metrics_for_handle(report)
    return manager


def microseconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - began) / CALLS * 1e6


def one_round() -> dict[str, float]:
    manager = manager_under_steady_load()
    targets = {DEPLOYMENT: REPLICAS}
    whole = microseconds(lambda: manager.get_decision_num_replicas("shop", targets))

    application = manager._app_autoscaling_states["shop"]
    state = application._deployment_autoscaling_states[DEPLOYMENT]
    context = state.get_autoscaling_context(REPLICAS)
    # Reading it also aggregates it, once.
    if abs(context.total_num_requests - 2 * REPLICAS) > 1e-6:
        raise SystemExit(f"Ray saw {context.total_num_requests} requests")
    return {"whole": whole, "policy": microseconds(lambda: state._policy(context))}


logging.disable(logging.INFO)
for _ in sys.stdin:
    print(json.dumps(one_round()), flush=True)

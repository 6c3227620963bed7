"""Autoscaling policies for Ray Serve. This file knows nothing of Trimtab."""

from collections import deque
from typing import Any

from ray.serve._private.common import DeploymentID
from ray.serve.config import AutoscalingContext

State = dict[str, Any]


def coordinated(
    contexts: dict[DeploymentID, AutoscalingContext],
) -> tuple[dict[DeploymentID, float], dict[DeploymentID, State]]:
    """The model follows the front's queue and its own cache, and both have cooldowns."""
    front = contexts[DeploymentID(name="Front", app_name="shop")]
    model = contexts[DeploymentID(name="Model", app_name="shop")]
    cache_use = sum(model.aggregated_metrics.get("cache_use", {}).values())
    wanted = {
        front.deployment_id: front.total_running_requests / front.config.target_ongoing_requests,
        model.deployment_id: max(front.total_queued_requests / 4, cache_use / 0.5),
    }
    states = {}
    for key, ctx in contexts.items():
        growing = wanted[key] > ctx.target_num_replicas
        last = ctx.last_scale_down_time if growing else ctx.last_scale_up_time
        if last is not None and ctx.current_time - last < 45:
            wanted[key] = ctx.target_num_replicas
        states[key] = {
            "calls": ctx.policy_state.get("calls", 0) + 1,
            "up": ctx.last_scale_up_time,
            "down": ctx.last_scale_down_time,
            "ready": ctx.current_num_replicas,
            "running": len(ctx.running_replicas),
        }
    return wanted, states


class RecentPeak:
    """Sizes one deployment for the highest of its last few loads."""

    def __init__(self, depth: int) -> None:
        self.loads: deque[float] = deque(maxlen=depth)

    def __call__(self, ctx: AutoscalingContext) -> tuple[float, State]:
        self.loads.append(ctx.total_num_requests)
        return max(self.loads) / ctx.config.get_target_ongoing_requests(), {}

"""Makes a policy's imports from `ray.serve` resolve to the SDK's own types."""

import sys
from types import ModuleType

from ._context import AutoscalingContext
from ._defaults import replica_queue_length_autoscaling_policy
from ._types import AutoscalingConfig, DeploymentID, ReplicaID, TimeSeries, TimeStampedValue

_IDS = {"DeploymentID": DeploymentID, "ReplicaID": ReplicaID}
_CONFIG = {"AutoscalingConfig": AutoscalingConfig, "AutoscalingContext": AutoscalingContext}

# Parents come before their children.
_MODULES: dict[str, dict[str, object]] = {
    "ray": {},
    "ray.serve": {**_IDS, **_CONFIG},
    "ray.serve.config": {**_IDS, **_CONFIG, "TimeSeries": TimeSeries},
    "ray.serve.context": {**_IDS},
    "ray.serve.schema": {"DeploymentID": DeploymentID},
    "ray.serve.autoscaling_policy": {
        **_CONFIG,
        "DeploymentID": DeploymentID,
        "default_autoscaling_policy": replica_queue_length_autoscaling_policy,
        "replica_queue_length_autoscaling_policy": replica_queue_length_autoscaling_policy,
    },
    "ray.serve._private": {},
    "ray.serve._private.autoscaling_state": {**_IDS, "AutoscalingContext": AutoscalingContext},
    "ray.serve._private.common": {
        **_IDS,
        "TimeSeries": TimeSeries,
        "TimeStampedValue": TimeStampedValue,
    },
    "ray.serve._private.constants": {
        "SERVE_DEFAULT_APP_NAME": "default",
        "SERVE_LOGGER_NAME": "ray.serve",
    },
}


def replace_ray() -> None:
    """Make later imports from `ray.serve` give the SDK's types, whether or not Ray is installed."""
    for name, members in _MODULES.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members, __path__=[])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)

"""Runs a Ray Serve autoscaling policy unchanged.

`trimtab build policy.py --ray FUNCTION` does it all. In a unit test, call `replace_ray()`
before importing the policy, and use `TestScaler(adapt(function), settings)`.
"""

from ._adapter import adapt
from ._context import AutoscalingContext
from ._modules import replace_ray
from ._types import AutoscalingConfig, DeploymentID, ReplicaID, TimeStampedValue

__all__ = [
    "AutoscalingConfig",
    "AutoscalingContext",
    "DeploymentID",
    "ReplicaID",
    "TimeStampedValue",
    "adapt",
    "replace_ray",
]

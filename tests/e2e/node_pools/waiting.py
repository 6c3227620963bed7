"""Holds part of the head, and asks for work of every kind that does not fit on it."""

import signal

import ray
from ray.util.placement_group import placement_group


@ray.remote
def task() -> None:
    """Never gets a node."""


ray.init()
held = placement_group([{"CPU": 0.75}])
ray.get(held.ready())
waiting = [
    *(task.options(label_selector={"disk": "ssd"}).remote() for _ in range(2)),
    *(task.options(num_cpus=4, num_gpus=0.5).remote() for _ in range(3)),
    placement_group([{"CPU": 8}] * 2, strategy="STRICT_SPREAD"),
    placement_group([{"CPU": 5}] * 2, strategy="STRICT_PACK"),
]
signal.pause()

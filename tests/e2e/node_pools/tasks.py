"""Runs tasks that do not fit on the head. Each says where it ran, and waits to be let finish."""

import os
import time
from pathlib import Path

import ray

HERE = Path.cwd()


@ray.remote(max_retries=0)
def task(name: str) -> None:
    (HERE / f"{name}.ran-on").write_text(os.environ["RAY_CLOUD_INSTANCE_ID"])
    while not (HERE / f"{name}.finish").exists():
        time.sleep(0.1)


ray.init()
ray.get(
    [
        task.options(label_selector={"disk": "ssd"}).remote("index"),
        task.options(num_gpus=0.5).remote("train"),
    ]
)
(HERE / "all-returned").touch()

"""A Serve application of two deployments: every request to `Front` calls `Model`."""

import asyncio

from ray import serve
from ray.serve import metrics
from ray.serve.handle import DeploymentHandle


@serve.deployment(ray_actor_options={"num_cpus": 0}, max_ongoing_requests=20)
class Model:
    def __init__(self) -> None:
        self.cache_use = metrics.Gauge("cache_use", "A gauge of the application's own.")

    async def predict(self) -> str:
        self.cache_use.set(0.25)
        await asyncio.sleep(2)
        return "done"


@serve.deployment(ray_actor_options={"num_cpus": 0}, max_ongoing_requests=20)
class Front:
    def __init__(self, model: DeploymentHandle) -> None:
        self.model = model

    async def __call__(self) -> str:
        return await self.model.predict.remote()


app = Front.bind(Model.bind())

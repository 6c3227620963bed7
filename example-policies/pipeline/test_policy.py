import random
import unittest

from policy import decide
from trimtab import PolicyError
from trimtab.testing import TestScaler

GPUS = {"front": 0, "embed": 0.1, "rank": 1, "model": 4}


class PipelineTest(unittest.TestCase):
    def test_no_load_takes_it_over_the_budget_even_in_the_middle_of_a_change(self) -> None:
        stages = {name: {"gpus": gpus} for name, gpus in GPUS.items()}
        scaler = TestScaler(decide, {"gpu_budget": 16, "stages": stages})
        loads = random.Random(1)
        most = 0.0
        for _ in range(500):
            for name in GPUS:
                scaler.target(name).metric("ongoing_requests", loads.choice([0, 3, 90]))
                if loads.random() < 0.1:
                    scaler.target(name).missing_metric("ongoing_requests")
            before = {name: scaler.target(name).get().desired for name in GPUS}
            outcome = scaler.tick()
            used = sum(max(before[n], outcome.replicas(n)) * gpus for n, gpus in GPUS.items())
            most = max(most, used)
        self.assertAlmostEqual(most, 16)

    def test_a_stage_that_the_scaler_lacks_is_a_fault(self) -> None:
        scaler = TestScaler(decide, {"gpu_budget": 1, "stages": {"modle": {}}})
        scaler.target("model")
        with self.assertRaisesRegex(PolicyError, "no target `modle`; it has: model"):
            scaler.tick()

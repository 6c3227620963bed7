import unittest

from policy import decide
from trimtab.testing import TestScaler


class PolicyTest(unittest.TestCase):
    def test_it_grows_and_then_cools_down(self) -> None:
        scaler = TestScaler(decide, {"goal": 10})
        scaler.target("web").metric("ongoing_requests", 45)
        self.assertEqual(scaler.tick().replicas("web"), 5)

        scaler.target("web").metric("ongoing_requests", 10)
        self.assertEqual(scaler.tick().reason("web"), "cooling down")

"""The answers to queries. Times are in UTC, and resources are amounts by name."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

Stat = Literal["mean", "max"]
"""How the samples in one bucket of a series become one value."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


@dataclass(slots=True)
class Sample:
    """A metric's value at one time; in a series, `at` is the start of its bucket."""

    at: datetime
    value: float


@dataclass(slots=True)
class ScaleEvent:
    """A change of a target's desired count."""

    at: datetime
    before: int
    after: int
    cause: str = "policy"
    """One of "policy", "fallback", "operator", "outside" and "recovery"; more may come."""
    reason: str = ""
    settled: datetime | None = None
    """When `ready` reached `after`."""

    @property
    def is_up(self) -> bool:
        """Whether the count rose."""
        return self.after > self.before

    @property
    def is_down(self) -> bool:
        """Whether the count fell."""
        return self.after < self.before


@dataclass(slots=True)
class Replica:
    """One pod, Serve replica or node."""

    id: str
    phase: str = "running"
    """One of "pending", "running", "stopping" and "failed"; there may be more one day."""
    ready: bool = True
    started: datetime | None = None
    ready_changed: datetime | None = None
    """None when it has never reported readiness."""
    idle_since: datetime | None = None
    """None while it is busy, or when the platform cannot tell."""
    protected: bool = False
    """The host would refuse to remove it, busy or not."""
    capacity: dict[str, float] = field(default_factory=dict)
    """What it has: "cpu" (cores), "memory" (bytes), "nvidia.com/gpu" and so on."""
    allocated: dict[str, float] = field(default_factory=dict)
    """What work placed on it has asked for."""


@dataclass(slots=True)
class Container:
    """A long-running container of a replica."""

    replica: str
    name: str
    requests: dict[str, float] = field(default_factory=dict)


@dataclass(slots=True)
class Reading:
    """One replica's value of a metric, over the `window` that ends at `at`."""

    replica: str
    at: datetime
    value: float
    window: timedelta = timedelta(0)
    container: str | None = None
    """None for the whole replica."""


@dataclass(slots=True)
class Offer:
    """What one more replica would bring and cost."""

    capacity: dict[str, float] = field(default_factory=dict)
    price_per_hour: float | None = None
    start_up: timedelta | None = None
    unavailable_until: datetime | None = None
    """Set after a failed launch: the host refuses growth until then."""


@dataclass(slots=True)
class Demand:
    """Work that fits nowhere yet: `count` like pieces, each of which `needs` this much."""

    needs: dict[str, float]
    targets: list[str]
    """The targets that its selectors, affinity, tolerations and volumes allow."""
    since: datetime
    count: int = 1
    gang: str | None = None
    """Demands of one gang start together or not at all."""
    spread: bool = False
    """At most one on a replica."""


@dataclass(slots=True)
class Verdict:
    """What the host made of a proposal."""

    at: datetime
    proposed: float
    allowed: int
    rules: list[str] = field(default_factory=list)
    """What changed or stopped it: "max", "cooldown", "malformed", "dry-run" and so on."""

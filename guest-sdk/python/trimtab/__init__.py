"""Write a Trimtab autoscaling policy in Python.

A policy is a function `decide(context, settings, state)`. The last two parameters are optional,
and are annotated with your own dataclasses.
"""

from ._context import Context, Decision, PolicyError, Proposal, Target
from ._records import (
    Container,
    Demand,
    Offer,
    Reading,
    Replica,
    Sample,
    ScaleEvent,
    Stat,
    Verdict,
)

__all__ = [
    "Container",
    "Context",
    "Decision",
    "Demand",
    "Offer",
    "PolicyError",
    "Proposal",
    "Reading",
    "Replica",
    "Sample",
    "ScaleEvent",
    "Stat",
    "Target",
    "Verdict",
]

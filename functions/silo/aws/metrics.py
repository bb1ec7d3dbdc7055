"""CloudWatch metrics, written as lines of the log."""

from typing import Literal

from aws_lambda_powertools.metrics import MetricUnit, single_metric

Metric = Literal[
    "VersionsStored",
    "VersionsFailed",
    "CachesAvailable",
    "CachesFailed",
    "StalledWork",
    "SilentClusters",
    "SweepFaults",
]


def count(stack: str, name: Metric, value: int = 1) -> None:
    """Zero is not written: a metric is billed for the hours in which it has data."""
    if value:
        with single_metric(name, MetricUnit.Count, value, namespace="Silo") as metric:
            metric.add_dimension("Stack", stack)

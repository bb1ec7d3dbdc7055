"""What the alarms and the dashboard are told."""

import json
from collections import Counter
from typing import get_args

import pytest
import time_machine

from silo.aws.metrics import Metric
from silo.aws.writes import Update
from silo.model.base import DAY, HOUR, MINUTE, now
from silo.model.clusters import Cluster
from silo.model.uploads import UploadInfo
from tests.aws.test_events import sample
from tests.support.service import resources


@pytest.fixture
def metrics(capsys):
    """Returns what has been counted since its last call."""

    def read():
        counted = Counter()
        for line in capsys.readouterr().out.splitlines():
            if line.startswith('{"_aws"'):
                record = json.loads(line)
                [group] = record["_aws"]["CloudWatchMetrics"]
                assert (group["Namespace"], group["Dimensions"]) == ("Silo", [["Stack"]])
                counted.update({m["Name"]: sum(record[m["Name"]]) for m in group["Metrics"]})
        return counted

    return read


@pytest.fixture
def checked(service, metrics):
    def check(seconds_later):
        metrics()
        with time_machine.travel(now() + seconds_later):
            service.invoke("health", sample("health", "schedule"))
        return metrics()

    return check


def test_the_template_watches_the_metrics_that_the_code_writes():
    [dashboard] = resources("CloudWatch::Dashboard").values()
    assert all(f'"Silo","{name}","Stack","Silo"' in str(dashboard) for name in get_args(Metric))
    ours = [a for a in resources("CloudWatch::Alarm").values() if a["Namespace"] == "Silo"]
    assert {alarm["MetricName"] for alarm in ours} == {
        "StalledWork",
        "SilentClusters",
        "SweepFaults",
    }


def test_endings_are_counted(service, store, metrics, tmp_path):
    store.objects = {"a": b"a"}
    service.pulled(service.imported(store).ref, service.keeper(tmp_path))
    service.imported(store, "nothing", include=["*.jpg"])
    assert metrics() == {"VersionsStored": 1, "CachesAvailable": 1, "VersionsFailed": 1}


def test_work_is_stalled_only_while_it_waits_for_the_service(service, silo, store, checked):
    upload = {"name": "abandoned", "fingerprint": "0" * 64, "files": 1, "bytes": 1}
    silo.api.call("POST", "/uploads", UploadInfo, upload)
    store.objects = {"a": b"a"}
    silo.imports.from_bucket("data", endpoint=store.url)
    assert checked(MINUTE) == {}
    assert checked(HOUR) == {"StalledWork": 1, "SweepFaults": 1}
    service.drain()
    assert "StalledWork" not in checked(HOUR)

    silo.caches.add("data", [silo.clusters.register("gpu").name])
    assert checked(HOUR) == {"StalledWork": 1, "SweepFaults": 1}
    service.drain()
    assert "StalledWork" not in checked(HOUR)


def test_only_an_agent_can_fall_silent(service, silo, checked, tmp_path):
    service.keeper(tmp_path / "laptop", "laptop").check_in()
    gpu = service.keeper(tmp_path / "gpu", "gpu").check_in().cluster
    table = service.cloud.table
    table.write(Update(table.get(Cluster, id=gpu.id), set={"has_agent": True}))
    assert checked(MINUTE) == {}
    assert checked(HOUR) == {"SilentClusters": 1}
    assert checked(2 * DAY) == {}
    silo.clusters.revoke("gpu")
    assert checked(HOUR) == {}


def test_a_sweep_that_runs_is_not_behind_but_reports_a_failed_chore(
    service, silo, store, checked, metrics, monkeypatch
):
    store.objects = {"a": b"a"}
    silo.imports.from_bucket("data", endpoint=store.url)
    assert checked(20 * MINUTE) == {"SweepFaults": 1}
    with time_machine.travel(now() + 19 * MINUTE):
        service.sweep()
    assert checked(20 * MINUTE) == {}

    monkeypatch.setattr(service.cloud.queues, "send", None)
    with time_machine.travel(now() + HOUR):
        service.sweep()
    assert metrics() == {"SweepFaults": 1}

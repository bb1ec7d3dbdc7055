"""Which function may do what, and what sets each one off."""

from collections.abc import Callable

from aws_cdk import CfnOutput, Duration, Environment, RemovalPolicy, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_logs as logs
from aws_cdk.aws_lambda import Code
from constructs import Construct

from infra.function import ONE_VCPU, WORKER_SECONDS, Function, Shared, WorkQueue
from infra.gateway import Gateway
from infra.monitoring import HEALTH_PERIOD, Monitoring
from infra.settings import DISPATCH_WORKERS, Settings
from infra.sources import Sources
from infra.storage import Storage

NEW_ACCOUNT_MEGABYTES = 3008


class SiloStack(Stack):
    def __init__(
        self,
        scope: Construct,
        settings: Settings,
        bundle: Callable[..., Code],
        env: Environment | None = None,
    ) -> None:
        """`bundle` takes the names of the extras that a function needs."""
        super().__init__(scope, settings.stack, env=env)
        storage = Storage(self, settings)
        bus = events.EventBus(self, "Bus", event_bus_name=settings.stack)
        shared = Shared(storage, bus, self._log_group(settings.log_days))
        functions: dict[str, Function] = {}

        def function(name: str, seconds: int, megabytes: int = ONE_VCPU, *extras: str) -> Function:
            code = bundle("service", *extras)
            functions[name] = Function(
                self, name, code, shared, seconds=seconds, megabytes=megabytes
            )
            return functions[name]

        def worker(
            queue: WorkQueue, count: int, megabytes: int = ONE_VCPU, *extras: str
        ) -> Function:
            made = function(queue.name, WORKER_SECONDS, megabytes, *extras)
            return made.changes_state().consumes(queue, count)

        queues = [WorkQueue(self, name) for name in ("plan", "copy", "dispatch", "prepare")]
        plan, copy, dispatch, prepare = queues

        quota = str(settings.quota_gb * 10**9)
        api = function("api", 29).changes_state().sends_to(*queues).setting("quota_bytes", quota)
        api.keys("Encrypt").silo("GetObject", "packs", "manifests")
        api.work("PutObject", "work", "uploads").work("GetObject", "work/*/zips")

        planner = worker(plan, settings.plan_workers).sends_to(copy)
        planner.keys("Decrypt").work("GetObject PutObject", "work").setting("quota_bytes", quota)
        planner.silo("GetObject", "manifests").silo("PutObject", "manifests", "versions")

        copier = worker(copy, settings.copy_workers).sends_to(plan)
        copier.keys("Decrypt").work("AbortMultipartUpload", "work/*/zips")
        Sources(self, storage.inbox, plan, api, planner, copier)

        preparer = worker(prepare, settings.prepare_workers, NEW_ACCOUNT_MEGABYTES, "prepare")
        preparer.sends_to(plan)
        for packer in (copier, preparer):
            packer.work("GetObject PutObject", "work").work("GetObject", "uploads")
            packer.silo("GetObject", "packs", "manifests").silo("PutObject", "packs")

        worker(dispatch, DISPATCH_WORKERS).silo("GetObject", "manifests")
        ended = [f"Version {end}" for end in ("Stored", "Unchanged", "Failed", "Cancelled")]
        dispatch.takes(
            events.Rule(
                self,
                "VersionEnded",
                event_bus=bus,
                event_pattern=events.EventPattern(source=["silo"], detail_type=ended),
            ),
            "FanOut",
            version="$.detail.version_id",
            dataset="$.detail.dataset",
        )

        sweep = function("sweep", 300).changes_state().looks_for_due_work(Duration.minutes(1))
        sweep.sends_to(*queues).work("GetObject PutObject", "work")
        sweep.silo("GetObject", "manifests", "versions")
        sweep.silo("DeleteObject", "packs", "manifests", "versions")
        function("health", 120, 512).looks_for_due_work(HEALTH_PERIOD)

        gateway = Gateway(self, api, settings, shared.log_group)
        monitoring = Monitoring(self, settings, gateway.http, functions, queues)
        outputs = gateway.outputs | {
            "BootstrapFunction": function("bootstrap", 30, 512).changes_state().name,
            "SweepFunction": sweep.name,
            "LogGroup": shared.log_group.log_group_name,
            "AlarmTopic": monitoring.topic.topic_arn,
        }
        for name, value in outputs.items():
            CfnOutput(self, name, value=value)

    def _log_group(self, days: int) -> logs.LogGroup:
        group = logs.LogGroup(self, "Logs", removal_policy=RemovalPolicy.DESTROY)
        resource = group.node.default_child
        assert isinstance(resource, logs.CfnLogGroup)
        resource.retention_in_days = days
        return group

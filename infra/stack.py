"""Which function may do what, and what sets each one off."""

from collections.abc import Callable

from aws_cdk import CfnOutput, Duration, Stack
from aws_cdk import aws_apigatewayv2 as gateway
from aws_cdk import aws_events as events
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from aws_cdk.aws_events_targets import LambdaFunction
from aws_cdk.aws_lambda import Code
from constructs import Construct

from infra.function import ONE_VCPU, Function, WorkQueue
from infra.settings import Settings
from infra.sources import Sources
from infra.storage import Storage


class SiloStack(Stack):
    def __init__(
        self, scope: Construct, id: str, settings: Settings, bundle: Callable[..., Code]
    ) -> None:
        """`bundle` takes the names of the extras that a function needs."""
        super().__init__(scope, id)
        storage = Storage(self, "Storage", settings.silo_secret)
        bus = events.EventBus(self, "Bus", event_bus_name=id)

        def function(name: str, seconds: int, megabytes: int = ONE_VCPU, *extras: str) -> Function:
            code = bundle("service", *extras)
            return Function(self, name, code, storage, bus, seconds=seconds, megabytes=megabytes)

        def worker(queue: WorkQueue, workers: int = 2) -> Function:
            return function(queue.name, queue.seconds).consumes(queue, workers)

        plan, copy = WorkQueue(self, "plan", 900), WorkQueue(self, "copy", 900)
        dispatch, prepare = WorkQueue(self, "dispatch", 300), WorkQueue(self, "prepare", 900)

        quota = str(settings.quota_gb * 10**9)
        api = function("api", 29).setting("quota_bytes", quota)
        api.keys("Encrypt").silo("GetObject", "packs", "manifests")
        api.work("PutObject", "work", "uploads").sends_to(plan, copy, dispatch, prepare)

        planner = worker(plan).continues_itself().setting("quota_bytes", quota)
        planner.keys("Decrypt").work("GetObject PutObject", "work").sends_to(plan, copy)
        planner.silo("GetObject", "manifests").silo("PutObject", "manifests", "versions")

        copier = worker(copy, settings.copy_workers).continues_itself().sends_to(copy)
        copier.keys("Decrypt").work("GetObject PutObject", "work").work(
            "GetObject", "uploads"
        ).sends_to(plan)
        copier.silo("GetObject", "packs", "manifests").silo("PutObject", "packs")
        Sources(self, storage.inbox, plan, api, planner, copier)

        preparer = function("prepare", prepare.seconds, 3008, "prepare").consumes(prepare)
        preparer.continues_itself().work("GetObject PutObject", "work").work("GetObject", "uploads")
        preparer.silo("GetObject", "packs", "manifests").silo("PutObject", "packs").sends_to(
            plan, prepare
        )

        worker(dispatch).silo("GetObject", "manifests").sends_to(dispatch)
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

        sweep = function("sweep", 300).sends_to(plan, copy, dispatch, prepare)
        sweep.silo("GetObject", "manifests").silo("DeleteObject", "packs", "manifests", "versions")
        sweep.work("GetObject PutObject", "work")
        sweep.allow("dynamodb", "Query", f"{storage.table.table_arn}/index/due")
        events.Rule(
            self,
            "EachMinute",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[LambdaFunction(sweep.function, retry_attempts=0)],
        )

        http = gateway.HttpApi(
            self, "Http", default_integration=HttpLambdaIntegration("Api", api.function)
        )
        outputs = {
            "Url": http.api_endpoint,
            "ApiId": http.api_id,
            "BootstrapFunction": function("bootstrap", 30, 512).function.function_name,
            "SweepFunction": sweep.function.function_name,
        }
        for name, value in outputs.items():
            CfnOutput(self, name, value=value)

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
from infra.storage import Storage


class SiloStack(Stack):
    def __init__(
        self, scope: Construct, id: str, settings: Settings, bundle: Callable[..., Code]
    ) -> None:
        """`bundle` takes the names of the extras that a function needs."""
        super().__init__(scope, id)
        storage, bus = Storage(self, "Storage"), events.EventBus(self, "Bus", event_bus_name=id)

        def function(name: str, seconds: int, megabytes: int = ONE_VCPU) -> Function:
            code = bundle("service")
            return Function(self, name, code, storage, bus, seconds=seconds, megabytes=megabytes)

        def worker(queue: WorkQueue, workers: int = 2) -> Function:
            return function(queue.name, queue.seconds).consumes(queue, workers)

        plan, copy = WorkQueue(self, "plan", 900), WorkQueue(self, "copy", 900)
        dispatch = WorkQueue(self, "dispatch", 300)

        api = function("api", 29).setting("quota_bytes", str(settings.quota_gb * 10**9))
        api.keys("Encrypt").silo("GetObject", "packs", "manifests").sends_to(plan, dispatch)

        planner = worker(plan).continues_itself()
        planner.keys("Decrypt").work("GetObject PutObject").sends_to(plan, copy)
        planner.silo("PutObject", "manifests", "versions")

        copier = worker(copy, settings.copy_workers)
        copier.keys("Decrypt").work("GetObject PutObject").sends_to(plan)
        copier.silo("GetObject", "manifests").silo("PutObject", "packs")

        worker(dispatch).silo("GetObject", "manifests")

        sweep = function("sweep", 55, 512).sends_to(plan, copy, dispatch)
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

"""A Lambda with a role of its own, which allows only what is asked for here."""

from dataclasses import dataclass
from typing import Self

from aws_cdk import Duration
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_events_targets import LambdaFunction, SqsQueue
from aws_cdk.aws_lambda_event_sources import SqsEventSource
from constructs import Construct

from infra.storage import Storage

RECEIVES = 5
ONE_VCPU = 1769
WORKER_SECONDS = 900


def allowing(service: str, actions: str, *resources: str) -> iam.PolicyStatement:
    """`actions` are separated by spaces."""
    names = [f"{service}:{action}" for action in actions.split()]
    return iam.PolicyStatement(actions=names, resources=[*resources])


class WorkQueue(Construct):
    def __init__(self, scope: Construct, name: str) -> None:
        super().__init__(scope, f"{name.title()}Queue")
        self.name = name
        self.dead_letters = self._queue("DeadLetters")
        self.queue = self._queue(
            "Queue",
            visibility=Duration.seconds(6 * WORKER_SECONDS),
            dead_letters=sqs.DeadLetterQueue(queue=self.dead_letters, max_receive_count=RECEIVES),
        )

    def takes(self, rule: events.Rule, message: str, **fields: str) -> None:
        """Turns the rule's events into messages. `fields` are paths into the event."""
        values = {name: events.EventField.from_path(path) for name, path in fields.items()}
        body = events.RuleTargetInput.from_object({"type": message, **values})
        rule.add_target(SqsQueue(self.queue, message=body, dead_letter_queue=self.dead_letters))

    def _queue(
        self,
        id: str,
        visibility: Duration | None = None,
        dead_letters: sqs.DeadLetterQueue | None = None,
    ) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            visibility_timeout=visibility,
            dead_letter_queue=dead_letters,
            retention_period=Duration.days(14),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )


@dataclass(frozen=True)
class Shared:
    storage: Storage
    bus: events.EventBus
    log_group: logs.LogGroup
    """One for all, so that one search follows an import from function to function."""


class Function(Construct):
    """Runs `silo.handlers.<name>`. Every function may read the table's items."""

    def __init__(
        self,
        scope: Construct,
        name: str,
        code: lambda_.Code,
        shared: Shared,
        *,
        seconds: int,
        megabytes: int,
    ) -> None:
        super().__init__(scope, name.title())
        storage, bus, log_group = shared.storage, shared.bus, shared.log_group
        self._storage, self._bus = storage, bus
        self.role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        self.function = lambda_.Function(
            self,
            "Function",
            code=code,
            handler=f"silo.handlers.{name}.handler",
            runtime=lambda_.Runtime.PYTHON_3_13,
            architecture=lambda_.Architecture.ARM_64,
            memory_size=megabytes,
            timeout=Duration.seconds(seconds),
            log_group=log_group,
            role=self.role,
            environment={"SILO_TABLE": storage.table.table_name, "SILO_BUS": bus.event_bus_name},
        )
        self.name = self.function.function_name
        self.allow("logs", "CreateLogStream PutLogEvents", log_group.log_group_arn)
        self.allow("dynamodb", "GetItem BatchGetItem Query", storage.table.table_arn)

    def allow(self, service: str, actions: str, *resources: str) -> Self:
        self.function.add_to_role_policy(allowing(service, actions, *resources))
        return self

    def setting(self, name: str, value: str) -> Self:
        self.function.add_environment(f"SILO_{name.upper()}", value)
        return self

    def changes_state(self) -> Self:
        writes = "PutItem UpdateItem DeleteItem ConditionCheckItem"
        self.allow("dynamodb", writes, self._storage.table.table_arn)
        return self.allow("events", "PutEvents", self._bus.event_bus_arn)

    def looks_for_due_work(self, every: Duration) -> Self:
        target = LambdaFunction(self.function, retry_attempts=0)
        events.Rule(self, "Schedule", schedule=events.Schedule.rate(every), targets=[target])
        # The next turn is retry enough, and turns that queued up would crowd out the API.
        self.function.configure_async_invoke(retry_attempts=0, max_event_age=every)
        return self.allow("dynamodb", "Query", f"{self._storage.table.table_arn}/index/due")

    def silo(self, actions: str, *folders: str) -> Self:
        """Access to those folders of every dataset."""
        if secret := self._storage.silo_secret:
            self.setting("store_secret", secret)
            return self.allow("secretsmanager", "GetSecretValue", secret)
        keys = [f"datasets/*/{folder}/*" for folder in folders]
        return self._objects("bucket", self._storage.silo, actions, keys)

    def work(self, actions: str, *folders: str) -> Self:
        keys = [f"{folder}/*" for folder in folders]
        return self._objects("work_bucket", self._storage.work, actions, keys)

    def keys(self, action: str) -> Self:
        key = self._storage.key.key_arn
        return self.setting("key", key).allow("kms", action, key)

    def sends_to(self, *queues: WorkQueue) -> Self:
        for each in queues:
            self.setting(f"queue_{each.name}", each.queue.queue_url)
        return self.allow("sqs", "SendMessage", *(each.queue.queue_arn for each in queues))

    def consumes(self, source: WorkQueue, workers: int) -> Self:
        self.function.add_event_source(
            SqsEventSource(
                source.queue, batch_size=1, max_concurrency=workers, report_batch_item_failures=True
            )
        )
        # A worker queues its own next step, and Lambda would cut that chain after 16 hops.
        # The code has limits of its own.
        resource = self.function.node.default_child
        assert isinstance(resource, lambda_.CfnFunction)
        resource.recursive_loop = "Allow"
        return self.sends_to(source)

    def _objects(self, setting: str, bucket: s3.Bucket, actions: str, keys: list[str]) -> Self:
        if "GetObject" in actions:
            self.allow("s3", "ListBucket", bucket.bucket_arn)  # Or a missing key looks forbidden.
        self.allow("s3", actions, *map(bucket.arn_for_objects, keys))
        return self.setting(setting, bucket.bucket_name)

"""The alarms and the dashboard. docs/operations.md says what to do about each alarm."""

from collections.abc import Mapping, Sequence

from aws_cdk import Aws, Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk.aws_apigatewayv2 import HttpApi
from aws_cdk.aws_cloudwatch_actions import SnsAction
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct

from infra.function import Function, WorkQueue
from infra.settings import Settings

HEALTH_PERIOD = Duration.minutes(5)


class Monitoring(Construct):
    def __init__(
        self,
        scope: Construct,
        settings: Settings,
        api: HttpApi,
        functions: Mapping[str, Function],
        queues: Sequence[WorkQueue],
    ) -> None:
        super().__init__(scope, "Monitoring")
        self._stack = settings.stack
        self.topic = self._topic(settings.alarm_email)
        lambdas = {name: each.function for name, each in functions.items()}
        dead = {
            q.name: q.dead_letters.metric_approximate_number_of_messages_visible() for q in queues
        }
        alarms = [
            *(
                self._alarm(f"DeadLetters-{name}", "Work failed five times.", metric)
                for name, metric in dead.items()
            ),
            self._alarm("StalledWork", "Work has stood still.", self._ours("StalledWork"), 2),
            self._alarm("SilentClusters", "An agent is silent.", self._ours("SilentClusters")),
            self._alarm("SweepFailing", "The sweep fails.", self._ours("SweepFaults"), 3),
            self._alarm("HealthFailing", "The check fails.", lambdas["health"].metric_errors(), 3),
            self._alarm("ApiErrors", "The API answers 5xx.", api.metric_server_error(), 2),
        ]
        graphs: dict[str, Sequence[cloudwatch.IMetric]] = {
            "Versions": [self._ours("VersionsStored"), self._ours("VersionsFailed")],
            "Caches": [self._ours("CachesAvailable"), self._ours("CachesFailed")],
            "Health": [self._ours(n) for n in ("StalledWork", "SilentClusters", "SweepFaults")],
            "Requests": [
                api.metric_count(statistic="Sum"),
                api.metric_client_error(),
                api.metric_server_error(),
            ],
            "Latency (ms)": [api.metric_latency(statistic=s, label=s) for s in ("p50", "p99")],
            "Oldest message (s)": [
                q.queue.metric_approximate_age_of_oldest_message(label=q.name) for q in queues
            ],
            "Dead letters": [metric.with_(label=name) for name, metric in dead.items()],
            "Function errors": [f.metric_errors(label=name) for name, f in lambdas.items()],
            "Throttled by Lambda": [f.metric_throttles(label=name) for name, f in lambdas.items()],
        }
        widgets = [cloudwatch.GraphWidget(title=t, left=m, width=8) for t, m in graphs.items()]
        status = cloudwatch.AlarmStatusWidget(alarms=alarms, width=24, height=3)
        # A dashboard's name is shared by all regions.
        name = f"{self._stack}-{Aws.REGION}"
        cloudwatch.Dashboard(self, "Dashboard", dashboard_name=name, widgets=[[status], widgets])

    def _ours(self, name: str) -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace="Silo",
            metric_name=name,
            dimensions_map={"Stack": self._stack},
            statistic="Sum",
            period=HEALTH_PERIOD,
        )

    def _alarm(
        self, name: str, meaning: str, metric: cloudwatch.IMetric, periods: int = 1
    ) -> cloudwatch.Alarm:
        """Rings after `periods` bad spells of five minutes, which may have gaps between them."""
        alarm = cloudwatch.Alarm(
            self,
            name,
            alarm_name=f"{self._stack}-{name}",
            alarm_description=f"{meaning} See docs/operations.md.",
            metric=metric,
            threshold=1,
            datapoints_to_alarm=periods,
            evaluation_periods=2 * periods - 1,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        alarm.add_alarm_action(SnsAction(self.topic))
        return alarm

    def _topic(self, email: str | None) -> sns.Topic:
        topic = sns.Topic(self, "Alarms", enforce_ssl=True)
        # That replaces the topic's default policy, which is what lets CloudWatch publish.
        topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
            )
        )
        if email:
            topic.add_subscription(EmailSubscription(email))
        return topic

"""The ways in that need AWS's help: the inbox, and users' roles."""

from aws_cdk import Aws
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from constructs import Construct

from infra.function import Function, WorkQueue, allowing


class Sources(Construct):
    def __init__(
        self, scope: Construct, inbox: s3.Bucket, plan: WorkQueue, *functions: Function
    ) -> None:
        super().__init__(scope, "Sources")
        ready = events.EventPattern(
            source=["aws.s3"],
            detail_type=["Object Created"],
            detail={
                "bucket": {"name": [inbox.bucket_name]},
                "object": {"key": [{"suffix": "/_READY"}]},
            },
        )
        plan.takes(
            events.Rule(self, "Ready", event_pattern=ready), "Ready", key="$.detail.object.key"
        )

        # Each session of this role is narrowed to one dataset's prefix.
        depositor = self._role("Inbox", functions)
        depositor.add_to_policy(allowing("s3", "ListBucket", inbox.bucket_arn))
        actions = "GetObject PutObject DeleteObject AbortMultipartUpload ListMultipartUploadParts"
        depositor.add_to_policy(allowing("s3", actions, inbox.arn_for_objects("*")))
        # Users' trust policies name this one principal, which outlives changes to the functions.
        reader = self._role("Reader", functions)
        reader.add_to_policy(allowing("sts", "AssumeRole", f"arn:{Aws.PARTITION}:iam::*:role/*"))
        for function in functions:
            function.allow("sts", "AssumeRole", depositor.role_arn, reader.role_arn)
            function.setting("inbox_bucket", inbox.bucket_name)
            function.setting("inbox_role", depositor.role_arn)
            function.setting("reader_role", reader.role_arn)

    def _role(self, id: str, functions: tuple[Function, ...]) -> iam.Role:
        trusted = (iam.ArnPrincipal(function.role.role_arn) for function in functions)
        return iam.Role(self, id, assumed_by=iam.CompositePrincipal(*trusted))

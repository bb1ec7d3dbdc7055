"""What holds data. All of it is private and encrypted, and outlives the stack.

The table and the buckets have fixed names. That lets a later stack adopt them, and makes
CloudFormation refuse a change that would replace one.
"""

from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from infra.settings import Settings


class Storage(Construct):
    def __init__(self, scope: Construct, settings: Settings) -> None:
        super().__init__(scope, "Storage")
        self.silo_secret = settings.silo_secret
        stack = Stack.of(self)
        self._prefix = f"{settings.stack.lower()}-{stack.account}-{stack.region}"
        text, number = dynamodb.AttributeType.STRING, dynamodb.AttributeType.NUMBER
        self.table = dynamodb.Table(
            self,
            f"Table{settings.table or ''}",  # Only a new resource can be adopted.
            table_name=settings.table or settings.stack,
            deletion_protection=True,
            partition_key=dynamodb.Attribute(name="pk", type=text),
            sort_key=dynamodb.Attribute(name="sk", type=text),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            encryption=dynamodb.TableEncryption.AWS_MANAGED,
            time_to_live_attribute="expires",
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
            removal_policy=RemovalPolicy.RETAIN,
        )
        self.table.add_global_secondary_index(
            index_name="due",
            partition_key=dynamodb.Attribute(name="record", type=text),
            sort_key=dynamodb.Attribute(name="due", type=number),
            projection_type=dynamodb.ProjectionType.KEYS_ONLY,
        )
        self.silo = self._bucket("Silo", expiration=None)
        self.work = self._bucket("Work", expiration=Duration.days(14))
        self.inbox = self._bucket("Inbox", expiration=None)
        # The construct's own switch for this would add a custom resource.
        inbox = self.inbox.node.default_child
        assert isinstance(inbox, s3.CfnBucket)
        inbox.add_property_override(
            "NotificationConfiguration.EventBridgeConfiguration.EventBridgeEnabled", True
        )
        self.key = kms.Key(
            self,
            "Key",
            description="Encrypts the keys of sources while they are imported",
            enable_key_rotation=True,
            removal_policy=RemovalPolicy.RETAIN,
        )

    def _bucket(self, id: str, expiration: Duration | None) -> s3.Bucket:
        return s3.Bucket(
            self,
            id,
            bucket_name=f"{self._prefix}-{id.lower()}",
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.S3_MANAGED,
            enforce_ssl=True,
            lifecycle_rules=[
                s3.LifecycleRule(
                    abort_incomplete_multipart_upload_after=Duration.days(1), expiration=expiration
                )
            ],
            removal_policy=RemovalPolicy.RETAIN,
        )

"""What holds data. All of it is private and encrypted, and outlives the stack."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct


class Storage(Construct):
    def __init__(self, scope: Construct, id: str, silo_secret: str | None) -> None:
        super().__init__(scope, id)
        self.silo_secret = silo_secret
        text, number = dynamodb.AttributeType.STRING, dynamodb.AttributeType.NUMBER
        self.table = dynamodb.Table(
            self,
            "Table",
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

"""Every synth runs cdk-nag's AWS Solutions rules. These are the exceptions, and why."""

from aws_cdk import Acknowledgment, Stack, Validations
from cdk_nag import AwsSolutionsChecks

FOLDERS = (
    "<StorageSilo10C80484.Arn>/datasets/*/packs/*",
    "<StorageSilo10C80484.Arn>/datasets/*/manifests/*",
    "<StorageSilo10C80484.Arn>/datasets/*/versions/*",
    "<StorageWorkD07184AE.Arn>/work/*",
    "<StorageWorkD07184AE.Arn>/work/*/zips/*",
    "<StorageWorkD07184AE.Arn>/uploads/*",
)
ACCEPTED = {
    "APIG4": "The function checks Silo's own tokens on every route.",
    "S1": "Every request is signed by a function's role, so an access log names no user.",
    "L1": "The bundles hold wheels for Python 3.13, which Lambda supports until June 2029.",
    **{f"IAM5[Resource::{folder}]": "Objects are named as they are made." for folder in FOLDERS},
    "IAM5[Resource::<StorageInbox618003E1.Arn>/*]": "Each session is narrowed to one prefix.",
    "IAM5[Resource::arn:<AWS::Partition>:iam::*:role/*]": "Users name their own roles.",
}


def check(stack: Stack) -> None:
    app = stack.node.root
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    for rule, reason in ACCEPTED.items():
        accepted = Acknowledgment(id=f"AwsSolutions::AwsSolutions-{rule}", reason=reason)
        Validations.of(stack).acknowledge(accepted)

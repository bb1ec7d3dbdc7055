"""Holds each Lambda to its role in the shipped template, on the paths that only faults take."""

from fnmatch import fnmatchcase

from tests.faults.simulation.promises import require
from tests.support.service import RESOURCES, handler_of, queue_of, resources

ACTIONS = {
    "put_item": "dynamodb:PutItem",
    "update_item": "dynamodb:UpdateItem",
    "delete_item": "dynamodb:DeleteItem",
    "transact_write_items": "dynamodb:ConditionCheckItem",
    "get_object": "s3:GetObject",
    "put_object": "s3:PutObject",
    "delete_object": "s3:DeleteObject",
    "create_multipart_upload": "s3:PutObject",
    "send_message_batch": "sqs:SendMessage",
    "change_message_visibility": "sqs:ChangeMessageVisibility",
    "put_events": "events:PutEvents",
    "encrypt": "kms:Encrypt",
    "decrypt": "kms:Decrypt",
}


class Guarded:
    """A client that checks each call against the role of the function that `caller` names."""

    def __init__(self, client, caller):
        self._client, self._caller = client, caller

    def __getattr__(self, operation):
        call = getattr(self._client, operation)

        def checked(**request):
            self._check(ACTIONS[operation], request)
            return call(**request)

        return checked if operation in ACTIONS else call

    def generate_presigned_url(self, operation, request, **options):
        self._check(ACTIONS[operation], request)
        return self._client.generate_presigned_url(operation, request, **options)

    def _check(self, action, request):
        target = request.get("QueueUrl", "")
        if "Bucket" in request:
            target = f"{request['Bucket']}/{request['Key']}"
        if function := self._caller():
            allowed = any(fnmatchcase(target, each) for each in GRANTS[function].get(action, ()))
            require(allowed, f"the role of {function} allows {action} {target}")


def _pattern(resource):
    """An ARN of the template's, as the simulation names that queue or those objects."""
    if "Fn::Join" in resource:
        return "".join(map(_pattern, resource["Fn::Join"][1]))
    if isinstance(resource, str):
        return resource
    id = resource["Fn::GetAtt"][0]
    if RESOURCES[id]["Type"] == "AWS::S3::Bucket":
        return id.removeprefix("Storage")[:-8].lower()
    return queue_of(id) if "Queue" in id else ""


def _grants(function):
    role = {"Ref": function["Role"]["Fn::GetAtt"][0]}
    [policy] = (p for p in resources("IAM::Policy").values() if p["Roles"] == [role])
    grants = {}
    for statement in policy["PolicyDocument"]["Statement"]:
        for action in _listed(statement["Action"]):
            grants.setdefault(action, []).extend(map(_pattern, _listed(statement["Resource"])))
    return grants


def _listed(value):
    return value if isinstance(value, list) else [value]


GRANTS = {handler_of(f): _grants(f) for f in resources("Lambda::Function").values()}

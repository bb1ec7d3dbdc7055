"""ministack with IAM enforced, on the socket given. Each of IAM's decisions is a line of output."""

import asyncio
import json
import os
import sys

from ministack import app as ministack
from ministack.core import iam_evaluator
from ministack.core.responses import get_account_id
from ministack.services.cloudformation import _change_sets, stacks
from ministack.services.cloudformation.provisioners import _RESOURCE_HANDLERS

from silo.local.emulator import for_api, is_for_aws, serve

decisions = os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND)
api = {}
evaluate, handlers = iam_evaluator.enforce, _RESOURCE_HANDLERS["AWS::ApiGatewayV2::Api"]
create_api, validate = handlers["create"], stacks._validation_errors


def enforce(key, action, service, region, resource_arn="*", service_context=None):
    # AWS has no action of this name, and allows it under SendMessage.
    action = action.replace("sqs:SendMessageBatch", "sqs:SendMessage")
    denial = evaluate(key, action, service, region, resource_arn, service_context)
    principal = iam_evaluator.resolve_principal(key or "", get_account_id())
    decision = {
        "principal": getattr(principal, "arn", ""),
        "action": action,
        "resource": resource_arn,
        "transaction": "dynamodb:EnclosingOperation" in (service_context or {}),
        "allowed": denial is None,
    }
    os.write(decisions, json.dumps(decision).encode() + b"\n")
    return denial


def create_api_on_loopback(*arguments):
    api["id"], attributes = create_api(*arguments)
    return api["id"], attributes | {"ApiEndpoint": os.environ["AWS_ENDPOINT_URL"]}


def validate_all_but_imports(*arguments):
    """ministack takes a bucket that the change set has just imported for a clash of names."""
    imported = {id for changes in _change_sets.values() for id in changes["_import_existing"]}
    return [error for error in validate(*arguments) if error[0] not in imported]


async def app(scope, receive, send):
    if scope["type"] == "http" and is_for_aws(scope):
        scope |= {"scheme": "https"}  # Or the policies that insist on TLS refuse everything.
    elif scope["type"] == "http":
        scope = for_api(scope, api.get("id"))
    await ministack.app(scope, receive, send)


iam_evaluator.enforce, handlers["create"] = enforce, create_api_on_loopback
stacks._validation_errors = validate_all_but_imports
asyncio.run(serve(app, sys.argv[1], on_line=print))

"""ministack with IAM enforced, on the socket given. Each of IAM's decisions is a line of output."""

import asyncio
import json
import os
import signal
import sys
import threading

import hypercorn.asyncio
import hypercorn.config
from ministack import app as ministack
from ministack.core import iam_evaluator
from ministack.core.responses import get_account_id
from ministack.services.cloudformation import _change_sets, stacks
from ministack.services.cloudformation.provisioners import _RESOURCE_HANDLERS

from silo.local.emulator import _is_for_aws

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
    if scope["type"] == "http" and _is_for_aws(scope, dict(scope["headers"])):
        scope |= {"scheme": "https"}  # Or the policies that insist on TLS refuse everything.
    elif scope["type"] == "http":
        stage = f"/_aws/execute-api/{api.get('id')}/$default"
        scope |= {"path": stage + scope["path"], "raw_path": stage.encode() + scope["raw_path"]}
    await ministack.app(scope, receive, send)


def end_with_parent():
    sys.stdin.read()
    os.killpg(0, signal.SIGKILL)


iam_evaluator.enforce, handlers["create"] = enforce, create_api_on_loopback
stacks._validation_errors = validate_all_but_imports
threading.Thread(target=end_with_parent, daemon=True).start()
config = hypercorn.config.Config()
config.bind, config.keep_alive_timeout = [f"fd://{sys.argv[1]}"], 75
asyncio.run(hypercorn.asyncio.serve(app, config))

"""The HTTP API in front of the `api` function."""

import json

from aws_cdk import aws_apigatewayv2 as http
from aws_cdk import aws_logs as logs
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from aws_cdk.aws_certificatemanager import Certificate
from constructs import Construct

from infra.function import Function
from infra.settings import Settings

# The function logs the rest. This also shows the requests that never reached it.
_ACCESS_LOG = {
    "message": "Gateway",
    "request": "$context.requestId",
    "address": "$context.identity.sourceIp",
    "status": "$context.status",
    "milliseconds": "$context.responseLatency",
    "error": "$context.error.responseType",
}


class Gateway(Construct):
    def __init__(
        self, scope: Construct, api: Function, settings: Settings, log_group: logs.LogGroup
    ) -> None:
        super().__init__(scope, "Gateway")
        self.http = http.HttpApi(
            self,
            "Http",
            api_name=settings.stack,
            default_integration=HttpLambdaIntegration("Api", api.function),
            create_default_stage=False,
        )
        self.outputs = {"Url": self.http.api_endpoint, "ApiId": self.http.api_id}
        mapping = None
        if settings.domain and settings.certificate:
            certificate = Certificate.from_certificate_arn(
                self, "Certificate", settings.certificate
            )
            domain = http.DomainName(
                self, "Domain", domain_name=settings.domain, certificate=certificate
            )
            mapping = http.DomainMappingOptions(domain_name=domain)
            self.outputs["Url"] = f"https://{settings.domain}"
            self.outputs["DomainTarget"] = domain.regional_domain_name
        rate = settings.requests_per_second
        stage = http.HttpStage(
            self,
            "Stage",
            http_api=self.http,
            auto_deploy=True,
            domain_mapping=mapping,
            throttle=http.ThrottleSettings(rate_limit=rate, burst_limit=min(2 * rate, 5000)),
        ).node.default_child
        assert isinstance(stage, http.CfnStage)
        stage.access_log_settings = http.CfnStage.AccessLogSettingsProperty(
            destination_arn=log_group.log_group_arn, format=json.dumps(_ACCESS_LOG)
        )

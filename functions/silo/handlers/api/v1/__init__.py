"""The routes. Each module is one section of the OpenAPI document."""

from silo.handlers.api.v1 import (
    accounts,
    activity,
    agents,
    clusters,
    containers,
    datasets,
    imports,
    limits,
    prepare,
    results,
    uploads,
    versions,
)

ROUTERS = (
    accounts.router,
    activity.router,
    agents.router,
    clusters.router,
    containers.router,
    datasets.router,
    imports.router,
    limits.router,
    prepare.router,
    results.router,
    uploads.router,
    versions.router,
)

"""The pages, and the forms on them."""

from silo.handlers.console.pages import accounts, clusters, containers, datasets, results

ROUTERS = (accounts.router, clusters.router, containers.router, datasets.router, results.router)

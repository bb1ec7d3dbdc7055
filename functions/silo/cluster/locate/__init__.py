"""Tells where the data behind a Kubernetes claim or pod is."""

from silo.cluster.locate.api import Kubernetes
from silo.cluster.locate.claims import Folders, Location, locate_claim
from silo.cluster.locate.pods import PodLocation, locate_pod

__all__ = ["Folders", "Kubernetes", "Location", "PodLocation", "locate_claim", "locate_pod"]

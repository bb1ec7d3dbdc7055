"""Tells where things are: the data behind a Kubernetes claim or pod, and trained models."""

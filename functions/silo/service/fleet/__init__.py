"""Clusters, and the caches and containers on them."""

"""Silo gets a dataset to /data on any GPU cluster. The SDK is `silo.client.Silo`."""

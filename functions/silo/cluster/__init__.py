"""What runs on a cluster. Imports point one way: job and locate → results → cache."""

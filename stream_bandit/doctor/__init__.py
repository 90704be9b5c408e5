"""Checks of a cluster and of an experiment on it, each with its remedy."""

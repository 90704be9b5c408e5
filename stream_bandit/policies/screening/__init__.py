"""Algorithms that try each arm, keep the best, and then commit to it."""

"""Calling a user's function, which may be slow, hang or fail."""

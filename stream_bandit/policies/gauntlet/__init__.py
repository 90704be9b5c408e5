"""The default algorithm: every arm in turn stands trial against a champion."""

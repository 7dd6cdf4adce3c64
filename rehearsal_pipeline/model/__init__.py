"""Frozen contracts and their digests."""

"""Proofs, kept under their digests."""

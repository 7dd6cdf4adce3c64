"""Checking what is stored without trusting it: verify, replay, bundles and the ledger."""

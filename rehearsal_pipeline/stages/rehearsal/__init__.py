"""Stages `rehearsal` and `rollback`, which share one database."""

"""Dagster assets, jobs and sensors. They display; the stages enforce."""

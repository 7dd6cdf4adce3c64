"""Rehearsal proves a PostgreSQL column change by running it.

The public interface is the command line, its JSON, and the Dagster definitions in
`rehearsal_pipeline.defs.definitions`. Every other module is internal.
"""

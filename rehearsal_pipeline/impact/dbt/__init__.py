"""The consumers in a dbt project, judged and patched by building it."""

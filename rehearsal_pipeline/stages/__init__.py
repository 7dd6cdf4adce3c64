"""One folder or file for each stage, named as its Dagster asset is."""

# For running Dagster yourself. Set REHEARSAL_CONFIG to the path of your rehearsal.toml.
load_from:
  - python_module:
      module_name: rehearsal_pipeline.defs.definitions
      location_name: rehearsal

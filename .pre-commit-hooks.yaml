- id: rehearsal
  name: Rehearse new migrations
  description: Runs the migrations that are not committed yet beside the committed queries.
  entry: rehearsal check
  args: [--since, HEAD]
  language: python
  files: \.sql$
  pass_filenames: false
  require_serial: true

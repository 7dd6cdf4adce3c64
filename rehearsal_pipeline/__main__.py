from rehearsal_pipeline.cli.main import main

main()

SELECT museum.run_report('size');

SELECT name, museum.run_report(name) FROM museum.reports;

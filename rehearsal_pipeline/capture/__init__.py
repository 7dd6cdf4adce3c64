"""Run a user's command against a sandbox, and write down the SQL that it sent."""

"""After the proof: nightly drift checks, watching the catalog and pull requests, and notices."""

"""What each stage stores, under its digest."""

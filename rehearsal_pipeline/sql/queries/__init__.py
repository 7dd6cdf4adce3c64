"""Read an application's queries as its drivers and tools write them."""

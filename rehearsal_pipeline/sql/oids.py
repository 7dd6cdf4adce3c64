"""Object ids that are the same in every PostgreSQL."""

FIRST_USER_OID = 16384  # all below it were made by initdb

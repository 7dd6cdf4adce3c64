-- The only role that can log in to the sample database from outside its container.
\getenv password READER_PASSWORD
CREATE ROLE reader LOGIN PASSWORD :'password' IN ROLE pg_read_all_data, pg_read_all_stats;
ALTER ROLE postgres PASSWORD NULL;

TRUNCATE theatre.shows CASCADE;

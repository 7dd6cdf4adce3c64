SELECT amt::float8 FROM inv;

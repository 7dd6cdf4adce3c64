CREATE SCHEMA s;
CREATE TABLE s.users (id serial PRIMARY KEY, email text NOT NULL, name varchar(40));
CREATE TABLE s.orders (
    id serial PRIMARY KEY,
    user_id int REFERENCES s.users,
    total int NOT NULL DEFAULT 0,
    note text,
    code text
);

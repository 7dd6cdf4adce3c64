# Each undo is derived from `schema` alone, and then run on `rows`, which it has never seen.
# `loses` has the codes of its losses. Unless `then` gives queries with their answers, every table
# has to have its rows again. `none` is the reason why there must be no undo.

names:
  schema: |
    CREATE SCHEMA old; CREATE SCHEMA emptied;
    CREATE TYPE old.mood AS ENUM ('it''s ok', 'sad');
    CREATE TABLE old."A {b}" (id serial PRIMARY KEY, x text, y text, m old.mood CHECK (m <> 'sad'));
    CREATE TABLE a (v int); CREATE TABLE b (v int); CREATE TABLE emptied.c (v int UNIQUE);
    CREATE FUNCTION f(old.mood) RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE POLICY p ON a USING (v > 0);
  rows: |
    INSERT INTO old."A {b}" (x, y, m) VALUES ('x', 'y', 'it''s ok');
    INSERT INTO a VALUES (1); INSERT INTO b VALUES (2); INSERT INTO emptied.c VALUES (3);
  up: |
    ALTER SCHEMA old RENAME TO new; CREATE SCHEMA old;
    ALTER TABLE new."A {b}" RENAME TO t;
    ALTER TABLE new.t RENAME x TO z; ALTER TABLE new.t RENAME y TO x; ALTER TABLE new.t RENAME z TO y;
    ALTER TYPE new.mood RENAME VALUE 'sad' TO 'x'; ALTER TYPE new.mood RENAME VALUE 'it''s ok' TO 'sad';
    ALTER TYPE new.mood RENAME TO feeling; ALTER TYPE new.feeling SET SCHEMA old;
    ALTER TABLE a RENAME TO x; ALTER TABLE b RENAME TO a; ALTER TABLE x RENAME TO b;
    ALTER TABLE emptied.c SET SCHEMA public; ALTER TABLE c RENAME TO d; DROP SCHEMA emptied;
    ALTER TABLE d RENAME CONSTRAINT c_v_key TO d_v_key; CREATE TABLE c (v int UNIQUE);
    ALTER FUNCTION f RENAME TO g; ALTER POLICY p ON b RENAME TO q;
  loses: [removes_table]

a_table_and_a_column_put_aside:
  schema: |
    CREATE TABLE t (id serial PRIMARY KEY, v text NOT NULL); CREATE TABLE u (a text, b int);
  rows: INSERT INTO t (v) VALUES ('a'), ('b'); INSERT INTO u VALUES ('1', 2);
  up: |
    ALTER TABLE t RENAME TO t_old; ALTER INDEX t_pkey RENAME TO t_old_pkey;
    CREATE TABLE t (LIKE t_old INCLUDING ALL); INSERT INTO t SELECT * FROM t_old;
    ALTER SEQUENCE t_id_seq OWNED BY t.id;
    ALTER TABLE u RENAME a TO a_old; ALTER TABLE u ADD a int;
  loses: [removes_table, removes_column]
  then: {"SELECT count(*) + nextval('t_id_seq') FROM t": "5", "SELECT a FROM u": "1"}

everything_dropped: &everything
  schema: &objects |
    CREATE SCHEMA s AUTHORIZATION owner; GRANT USAGE ON SCHEMA s TO reader;
    CREATE EXTENSION citext;
    CREATE TYPE s.e AS ENUM ('a', 'b'); CREATE TYPE s.pair AS (l int, r s.e);
    CREATE TYPE s.span AS RANGE (subtype = float8);
    CREATE DOMAIN s.d AS int DEFAULT 1 NOT NULL CONSTRAINT positive CHECK (VALUE > 0);
    CREATE COLLATION s.plain FROM "C"; CREATE SEQUENCE s.n AS smallint START 5 CYCLE;
    CREATE FUNCTION s.f(a int, b int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT a + b';
    CREATE FUNCTION s.same(s.pair, s.pair) RETURNS boolean LANGUAGE sql AS 'SELECT true';
    CREATE FUNCTION s.touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE PROCEDURE s.p(INOUT a int) LANGUAGE sql AS 'SELECT 1';
    CREATE AGGREGATE s.total(int) (sfunc = s.f, stype = int);
    CREATE OPERATOR s.=== (leftarg = s.pair, rightarg = s.pair, function = s.same);
    CREATE CAST (text AS s.e) WITH INOUT;
    CREATE TEXT SEARCH CONFIGURATION s.words (COPY = simple);
    CREATE TABLE s.t (id int GENERATED ALWAYS AS IDENTITY (START 7) PRIMARY KEY, n serial, e s.e,
      d s.d, c citext UNIQUE, k varchar(5) COLLATE s.plain, g int GENERATED ALWAYS AS (s.f(n, 1)) STORED,
      kind varchar(9) CHECK (kind IN ('a', 'b')), CHECK (n BETWEEN -1 AND 99 AND id > 0),
      during s.span, EXCLUDE USING gist (during WITH &&))
      WITH (fillfactor = 70, toast.autovacuum_enabled = false);
    CREATE UNLOGGED TABLE s.child (extra int) INHERITS (s.t);
    CREATE TABLE s.m (id int REFERENCES s.t, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE s.m1 PARTITION OF s.m FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
    CREATE INDEX ON s.m (day); CREATE INDEX only_a ON s.t (k) WHERE kind NOT IN ('a', 'c');
    CREATE TRIGGER touch BEFORE UPDATE ON s.m FOR EACH ROW EXECUTE FUNCTION s.touch();
    CREATE TRIGGER touch BEFORE UPDATE ON s.t FOR EACH ROW EXECUTE FUNCTION s.touch();
    ALTER TABLE s.t DISABLE TRIGGER touch, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY,
      REPLICA IDENTITY USING INDEX t_pkey, CLUSTER ON t_pkey, ALTER k SET STORAGE PLAIN,
      ALTER k SET STATISTICS 50, ALTER k SET (n_distinct = 3);
    CREATE POLICY own ON s.t AS RESTRICTIVE FOR UPDATE TO reader USING (n > 0) WITH CHECK (true);
    CREATE RULE never AS ON DELETE TO s.t DO INSTEAD NOTHING;
    CREATE STATISTICS s.st ON n, k FROM s.t;
    CREATE VIEW s.v WITH (security_barrier) AS SELECT id, n FROM s.t WITH CHECK OPTION;
    ALTER VIEW s.v ALTER n SET DEFAULT 1;
    CREATE VIEW s.grouped AS SELECT id, k FROM s.t GROUP BY id;
    CREATE MATERIALIZED VIEW s.mv AS SELECT s.total(n) FROM s.v; CREATE UNIQUE INDEX ON s.mv (total);
    ALTER TABLE s.t OWNER TO owner; ALTER FUNCTION s.f OWNER TO owner;
    GRANT SELECT, UPDATE (k) ON s.t TO reader WITH GRANT OPTION; GRANT SELECT ON s.v TO PUBLIC;
    REVOKE ALL ON FUNCTION s.touch FROM PUBLIC; REVOKE TRUNCATE ON s.t FROM owner;
    ALTER DEFAULT PRIVILEGES FOR ROLE owner IN SCHEMA s GRANT SELECT ON TABLES TO reader;
    COMMENT ON SCHEMA s IS 'a\b'; COMMENT ON COLUMN s.t.k IS 'it''s'; COMMENT ON POLICY own ON s.t IS 'x';
    COMMENT ON CONSTRAINT positive ON DOMAIN s.d IS 'x'; COMMENT ON CONSTRAINT t_pkey ON s.t IS 'x';
    COMMENT ON STATISTICS s.st IS 'x'; COMMENT ON TRIGGER touch ON s.t IS 'x'; COMMENT ON INDEX s.only_a IS 'x';
    CREATE PUBLICATION out FOR TABLE s.m1 WITH (publish = 'insert');
  up: DROP PUBLICATION out; DROP SCHEMA s CASCADE; DROP EXTENSION citext;
  loses: [lacks_table, restarts_sequence]
  then: {"SELECT count(*) FROM s.mv": "1"}

everything_added:
  schema: ""
  up: *objects
  loses: [removes_table]

everything_altered:
  schema: *objects
  rows: INSERT INTO s.t (e, k) VALUES ('a', 'k'); INSERT INTO s.m VALUES (7, '2020-05-05');
  up: |
    ALTER TABLE s.t ENABLE TRIGGER touch, DISABLE ROW LEVEL SECURITY, NO FORCE ROW LEVEL SECURITY,
      REPLICA IDENTITY FULL, SET WITHOUT CLUSTER, ALTER k SET STORAGE MAIN, ALTER k SET STATISTICS 9,
      ALTER id SET GENERATED BY DEFAULT, ALTER id SET INCREMENT 2, SET (fillfactor = 50), DISABLE RULE never;
    ALTER TABLE s.child SET LOGGED; ALTER TABLE s.m DETACH PARTITION s.m1;
    ALTER TABLE s.t ALTER g DROP EXPRESSION, ALTER kind TYPE text;
    ALTER DOMAIN s.d DROP CONSTRAINT positive; ALTER DOMAIN s.d DROP NOT NULL; ALTER DOMAIN s.d SET DEFAULT 2;
    ALTER POLICY own ON s.t TO PUBLIC; ALTER VIEW s.v RESET (security_barrier);
    ALTER FUNCTION s.f SECURITY DEFINER; ALTER TYPE s.e ADD VALUE 'c';
    ALTER TABLE s.t OWNER TO CURRENT_USER; ALTER VIEW s.v OWNER TO owner;
    REVOKE GRANT OPTION FOR SELECT ON s.t FROM reader; GRANT UPDATE ON s.t TO reader;
    ALTER DEFAULT PRIVILEGES FOR ROLE owner REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
    ALTER DEFAULT PRIVILEGES FOR ROLE owner IN SCHEMA s REVOKE ALL ON TABLES FROM reader;
    ALTER PUBLICATION out SET TABLE s.child; ALTER PUBLICATION out SET (publish = 'delete');
    COMMENT ON SCHEMA s IS NULL; ALTER SEQUENCE s.n NO CYCLE;
  loses: [removes_column]

enum_labels:
  schema: |
    CREATE TYPE e AS ENUM ('a', 'b', 'c'); CREATE TYPE more AS ENUM ('x'); CREATE DOMAIN d AS more;
    CREATE TABLE t (e e NOT NULL DEFAULT 'a', many more[] DEFAULT '{x}', d d, m more CHECK (m = 'x'));
    CREATE INDEX ON t (e) WHERE m = 'x';
    CREATE FUNCTION f(more) RETURNS more LANGUAGE sql AS 'SELECT $1';
    CREATE VIEW v AS SELECT f(m) FROM t; CREATE VIEW w AS SELECT * FROM v; GRANT SELECT ON w TO reader;
  rows: INSERT INTO t VALUES ('b', '{x,x}', 'x', 'x');
  up: |
    ALTER TYPE more ADD VALUE 'y';
    ALTER TYPE e RENAME TO e_old; CREATE TYPE e AS ENUM ('a', 'b');
    ALTER TABLE t ALTER e DROP DEFAULT, ALTER e TYPE e USING e::text::e, ALTER e SET DEFAULT 'a';
    DROP TYPE e_old;
  loses: []

types:
  schema: |
    CREATE TABLE t (id int PRIMARY KEY, price numeric(8,2), at timestamp, tag text, flag int,
      doc json, twice int GENERATED ALWAYS AS (flag * 0) STORED, b boolean DEFAULT true, c char(3));
    CREATE TABLE u (t int REFERENCES t, day date) PARTITION BY RANGE (day);
    CREATE TABLE u1 PARTITION OF u DEFAULT;
  rows: |
    INSERT INTO t VALUES (1, 12.34, '2020-07-01 10:00', 'x', 1, '[1]', DEFAULT, false, 'abc');
    INSERT INTO u VALUES (1, '2020-01-01');
  up: |
    ALTER TABLE u DROP CONSTRAINT u_t_fkey, ALTER t TYPE text;
    ALTER TABLE t DROP twice, ALTER b DROP DEFAULT;
    ALTER TABLE t ALTER id TYPE text, ALTER price TYPE bigint USING (price * 100)::bigint,
      ALTER at TYPE timestamptz USING at AT TIME ZONE 'Europe/Rome',
      ALTER tag TYPE text[] USING ARRAY[tag], ALTER flag TYPE bigint, ALTER doc TYPE jsonb,
      ALTER b TYPE int USING b::int, ALTER c TYPE text;
    ALTER TABLE u ADD FOREIGN KEY (t) REFERENCES t; CREATE VIEW v AS SELECT * FROM u1;
  loses: [loses_precision]

a_value_that_was_rounded_up:
  schema: CREATE TABLE t (a numeric(5,2), b numeric(3,1));
  rows: INSERT INTO t VALUES (999.99, -99.9), (1.5, 2);
  up: ALTER TABLE t ALTER a TYPE numeric(9,1), ALTER b TYPE integer;
  loses: [loses_precision]

a_using_without_an_inverse:
  schema: CREATE TABLE t (a varchar, b text);
  rows: INSERT INTO t VALUES ('A', 'B');
  up: ALTER TABLE t ALTER a TYPE text USING lower(a), ALTER b TYPE text USING lower(b);
  loses: [keeps_converted]
  then: {"SELECT a || b FROM t": "ab"}

placeholders:
  schema: |
    CREATE TYPE e AS ENUM ('a'); CREATE DOMAIN mail AS text CHECK (VALUE LIKE '%@%');
    CREATE TABLE p (id int PRIMARY KEY);
    CREATE TABLE t (keep int, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n serial UNIQUE,
      name text NOT NULL CHECK (name <> ''), mail mail NOT NULL UNIQUE, code varchar(8) NOT NULL UNIQUE,
      token uuid NOT NULL UNIQUE, age int NOT NULL CHECK (age >= 18), e e NOT NULL, day date NOT NULL,
      plan text NOT NULL CHECK (plan IN ('x', 'y')), doc jsonb NOT NULL, on_ boolean NOT NULL DEFAULT true,
      p int REFERENCES p, top int CHECK (top > keep), a int, b int, CHECK ((a IS NULL) = (b IS NULL)));
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.keep = 0; RETURN NEW; END';
    CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch();
  rows: |
    INSERT INTO t (keep, name, mail, code, token, age, e, day, plan, doc)
    SELECT 1, 'n', i || '@', i, gen_random_uuid(), 20, 'a', now(), 'y', '1' FROM generate_series(1, 500) i;
  up: |
    ALTER TABLE t DROP id, DROP n, DROP name, DROP mail, DROP code, DROP token, DROP age, DROP e,
      DROP day, DROP plan, DROP doc, DROP on_, DROP p, DROP top, DROP a, DROP b;
    DROP TYPE e; DROP DOMAIN mail;
  loses: [lacks_column]
  then: {"SELECT sum(keep) FROM t": "500", "SELECT nextval('t_id_seq') > max(id) FROM t": "t"}

a_table_that_rows_refer_to:
  schema: |
    CREATE TABLE p (id serial PRIMARY KEY, name text NOT NULL UNIQUE, note text DEFAULT 'x');
    CREATE TABLE c (p int NOT NULL REFERENCES p); CREATE TABLE d (p int REFERENCES p);
  rows: |
    INSERT INTO p VALUES (41, 'a'), (42, 'b'); INSERT INTO c VALUES (41), (41);
    INSERT INTO d VALUES (41), (42), (NULL);
  up: DROP TABLE p CASCADE;
  loses: [lacks_table, adds_parents]
  then: {"SELECT sum(p) FROM d": "83", "SELECT nextval('p_id_seq')": "43"}

serials_and_identities:
  schema: CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE u (id int GENERATED ALWAYS AS IDENTITY);
  rows: INSERT INTO t VALUES (41); INSERT INTO u OVERRIDING SYSTEM VALUE VALUES (7);
  up: |
    ALTER TABLE t ALTER id DROP DEFAULT; DROP SEQUENCE t_id_seq;
    ALTER TABLE t ALTER id ADD GENERATED ALWAYS AS IDENTITY;
    ALTER TABLE u ALTER id DROP IDENTITY; CREATE SEQUENCE u_id_seq OWNED BY u.id;
    ALTER TABLE u ALTER id SET DEFAULT nextval('u_id_seq');
  loses: []
  then: {"SELECT nextval('t_id_seq') + nextval('u_id_seq')": "50"}

rebuilt_under_the_same_names:
  schema: |
    CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE u (id int PRIMARY KEY, v int NOT NULL);
    CREATE TABLE m (id serial PRIMARY KEY, day date NOT NULL);
  rows: |
    INSERT INTO t VALUES (1, 'a'); INSERT INTO u VALUES (1, 2); INSERT INTO m VALUES (1, '2020-01-01');
  up: |
    CREATE TABLE t2 (id bigint PRIMARY KEY, v text); INSERT INTO t2 SELECT * FROM t;
    DROP TABLE t; ALTER TABLE t2 RENAME TO t;
    ALTER TABLE u ADD w bigint; UPDATE u SET w = v; ALTER TABLE u DROP v; ALTER TABLE u RENAME w TO v;
    ALTER TABLE m RENAME TO m_old; ALTER INDEX m_pkey RENAME TO m_old_pkey;
    CREATE TABLE m (LIKE m_old INCLUDING DEFAULTS, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE m1 PARTITION OF m DEFAULT; INSERT INTO m SELECT * FROM m_old;
    ALTER SEQUENCE m_id_seq OWNED BY m.id; DROP TABLE m_old;
  loses: [has_copied_values]

a_column_that_another_has_replaced:
  schema: CREATE TABLE t (id int PRIMARY KEY, id_new bigint NOT NULL);
  rows: INSERT INTO t VALUES (41, 41);
  up: ALTER TABLE t DROP id; ALTER TABLE t RENAME id_new TO id; ALTER TABLE t ADD PRIMARY KEY (id);
  loses: [has_copied_values]

copied_and_dropped:
  schema: |
    CREATE TABLE t (id int, price numeric(8,2) NOT NULL CHECK (price >= 0), name text);
    CREATE TABLE u (id serial PRIMARY KEY, v text);
  rows: INSERT INTO t VALUES (1, 12.34, 'a'), (2, 0, NULL); INSERT INTO u VALUES (3, 'b');
  up: |
    ALTER TABLE t DROP CONSTRAINT t_price_check, ADD amount numeric(10,2), ADD title text;
    UPDATE t SET amount = price; UPDATE t SET title = name WHERE name IS NOT NULL;
    ALTER TABLE t DROP price, DROP name;
    CREATE TABLE u_backup AS SELECT * FROM u; DROP TABLE u;
  loses: [has_copied_values]

a_copy_that_is_not_put_back:
  schema: CREATE TABLE t (id int, a text);
  rows: INSERT INTO t VALUES (1, 'a');
  up: CREATE TABLE saved AS SELECT id, a FROM t; ALTER TABLE t DROP a;
  loses: [lacks_column, removes_table, removes_a_copy]
  then: {"SELECT id FROM t WHERE a IS NULL": "1"}

dropped_and_added_again:
  schema: CREATE TABLE t (id int, a int NOT NULL);
  rows: INSERT INTO t VALUES (1, 2);
  up: ALTER TABLE t DROP a, ADD a text;
  loses: [lacks_column, removes_column]
  then: {"SELECT id + a FROM t": "1"}

the_migrations_time_zone:
  schema: CREATE TABLE t (at timestamp);
  rows: INSERT INTO t VALUES ('2020-07-01 10:00');
  up: SET timezone = 'Asia/Tokyo'; ALTER TABLE t ALTER at TYPE timestamptz;
  loses: [loses_precision]

a_table_that_became_a_partition:
  schema: CREATE TABLE m (id int, day date NOT NULL); CREATE INDEX ON m (day);
  rows: INSERT INTO m VALUES (1, '2020-01-01');
  up: |
    ALTER TABLE m RENAME TO m_old; CREATE TABLE m (LIKE m_old) PARTITION BY RANGE (day);
    CREATE INDEX ON m (id); ALTER TABLE m ATTACH PARTITION m_old DEFAULT;
  loses: [removes_table]

rows_moved_to_a_new_partition:
  schema: CREATE TABLE m (n int) PARTITION BY RANGE (n); CREATE TABLE rest PARTITION OF m DEFAULT;
  rows: INSERT INTO m VALUES (1), (100);
  up: |
    CREATE TABLE low (n int); INSERT INTO low SELECT * FROM rest WHERE n < 10;
    DELETE FROM rest WHERE n < 10; ALTER TABLE m ATTACH PARTITION low FOR VALUES FROM (MINVALUE) TO (10);
  loses: [lacks_rows]

only_rows:
  schema: CREATE TABLE t (a int, b int);
  rows: INSERT INTO t VALUES (1, 1), (2, 2);
  up: DELETE FROM t WHERE a = 1; UPDATE t SET b = 0; INSERT INTO t VALUES (3, 3);
  loses: [lacks_rows, keeps_new_values, keeps_new_rows]
  then: {"SELECT sum(a + b) FROM t": "8"}

a_required_parent:
  schema: CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int, p int NOT NULL REFERENCES p);
  up: ALTER TABLE c DROP p;
  none: needs_a_parent

a_check_between_columns:
  schema: CREATE TABLE t (low int, high int NOT NULL, CHECK (high >= low));
  up: ALTER TABLE t DROP high;
  none: has_no_placeholder

a_key_that_rows_refer_to:
  schema: CREATE TABLE p (id int, code text UNIQUE); CREATE TABLE c (code text REFERENCES p (code));
  up: ALTER TABLE p DROP code CASCADE;
  none: lacks_referred_values

a_write_that_only_production_meets:
  schema: CREATE TABLE t (id int, a text CHECK (a <> 'new'));
  up: ALTER TABLE t DROP CONSTRAINT t_a_check; UPDATE t SET a = 'new' WHERE md5(id::text) LIKE 'abcd%';
  none: may_meet_written_rows

nulls_that_it_writes:
  schema: CREATE TABLE t (a text NOT NULL);
  up: ALTER TABLE t ALTER a DROP NOT NULL; UPDATE t SET a = NULL WHERE md5(a) LIKE 'abcd%';
  none: may_meet_written_rows

parents_that_it_deletes:
  schema: CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int REFERENCES p);
  up: ALTER TABLE c DROP CONSTRAINT c_p_fkey; DELETE FROM p WHERE md5(id::text) LIKE 'abcd%';
  none: may_meet_written_rows

values_that_it_rounds:
  schema: CREATE TABLE t (at timestamp UNIQUE);
  up: ALTER TABLE t DROP CONSTRAINT t_at_key, ALTER at TYPE date;
  none: may_meet_written_rows

a_replacement_that_it_computes:
  schema: CREATE TABLE t (a int);
  up: |
    ALTER TABLE t ADD b text; UPDATE t SET b = CASE WHEN a % 9973 = 77 THEN 'x' ELSE a::text END;
    ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a;
  none: may_not_convert

values_that_do_not_convert:
  schema: CREATE TABLE t (a int);
  up: ALTER TABLE t ALTER a TYPE text USING CASE WHEN a % 9973 = 77 THEN 'x' ELSE a::text END;
  none: may_not_convert

a_placeholder_that_an_index_refuses:
  schema: CREATE TABLE t (id int, a int NOT NULL); CREATE INDEX ON t ((100 / a));
  up: ALTER TABLE t DROP a;
  none: fails_on_rows

values_that_no_trial_has:
  schema: CREATE TABLE t (a varchar(32) NOT NULL);
  up: ALTER TABLE t ALTER a TYPE uuid USING a::uuid;
  none: not_tried

what_cannot_be_restored:
  schema: CREATE TYPE pair AS (a int); CREATE TABLE t OF pair;
  up: ALTER TABLE t NOT OF;
  none: ends_elsewhere

a_password:
  schema: |
    CREATE FUNCTION f() RETURNS text LANGUAGE sql AS $$ SELECT 'host=db password=hunter2' $$;
  up: DROP FUNCTION f;
  none: script_holds_password

what_the_sandbox_leaves_out:
  schema: ""
  up: ALTER ROLE reader SET work_mem = '1GB';
  none: not_wholly_run

the_highest_numbers_through_floats:
  schema: CREATE TABLE t (a int, b bigint, c numeric(10, 2));
  rows: INSERT INTO t VALUES (2147483647, 9223372036854775807, 99999999.99), (-2147483648, 5, 0.25);
  up: ALTER TABLE t ALTER a TYPE real, ALTER b TYPE double precision, ALTER c TYPE real;
  loses: [loses_precision]

a_using_that_cuts:
  schema: CREATE TABLE t (a text);
  rows: INSERT INTO t VALUES ('abcdef');
  up: ALTER TABLE t ALTER a TYPE varchar(3) USING a::varchar(3);
  loses: [loses_precision]
  then: {"SELECT a FROM t": abc}

usings_that_divide_or_keep_the_type_and_a_restart:
  schema: CREATE TABLE t (id serial, a int, b bigint);
  rows: INSERT INTO t (a, b) VALUES (1999, 2);
  up: |
    ALTER TABLE t ALTER a TYPE bigint USING a / 1000, ALTER b TYPE bigint USING b * 10;
    ALTER SEQUENCE t_id_seq RESTART WITH 500;
  loses: [loses_precision, keeps_converted, keeps_position]
  then: {"SELECT a + b + nextval('t_id_seq') FROM t": "1520"}

columns_of_partial_unique_indexes:
  schema: |
    CREATE TABLE t (u int, is_main boolean NOT NULL DEFAULT true, email text, gone date);
    CREATE UNIQUE INDEX ON t (u) WHERE is_main;
    CREATE UNIQUE INDEX ON t (lower(email)) WHERE gone IS NULL;
  rows: INSERT INTO t VALUES (1, true, 'a', NULL), (1, false, 'a', '2020-01-01');
  up: ALTER TABLE t DROP is_main, DROP email, DROP gone;
  loses: [lacks_column]
  then: {"SELECT count(*) FROM t WHERE NOT is_main": "2"}

a_column_that_kept_rows_out_of_a_unique_index:
  schema: CREATE TABLE t (a text, gone date); CREATE UNIQUE INDEX ON t (a) WHERE gone IS NULL;
  up: ALTER TABLE t DROP gone;
  none: has_no_placeholder

a_column_whose_nulls_are_alike_to_a_unique_index:
  schema: CREATE TABLE t (a text, b int); CREATE UNIQUE INDEX ON t (a, coalesce(b, 0));
  up: ALTER TABLE t DROP b;
  none: has_no_placeholder

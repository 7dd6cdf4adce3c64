# What a script does by itself. Each hazard has its unsafe form, and its safe one if there is any.
# Every case starts from base.sql. `finds` lists all its findings, as a rule and a table.

index:
  up: CREATE INDEX ON s.orders (total)
  finds: [stalls_writes orders]
index, safe:
  up: CREATE INDEX CONCURRENTLY ON s.orders (total)
index on a new table:
  up: CREATE TABLE s.t (n int); INSERT INTO s.t VALUES (1); CREATE INDEX ON s.t (n)
partitioned index:
  schema: &events |
    CREATE TABLE s.events (at date NOT NULL, n int) PARTITION BY RANGE (at);
    CREATE TABLE s.events_1 PARTITION OF s.events FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
    CREATE TABLE s.events_2 (at date NOT NULL, n int);
  up: CREATE INDEX ON s.events (n)
  finds: [stalls_writes events_1]
partitioned index, safe:
  schema: *events
  up: |
    CREATE INDEX e ON ONLY s.events (n);
    CREATE INDEX CONCURRENTLY e_1 ON s.events_1 (n);
    ALTER INDEX s.e ATTACH PARTITION s.e_1;
drop index:
  schema: &indexed CREATE INDEX by_total ON s.orders (total);
  up: DROP INDEX s.by_total
  advises: [no_lock_timeout]
drop index, safe:
  schema: *indexed
  up: DROP INDEX CONCURRENTLY s.by_total
  advises: []
reindex:
  schema: *indexed
  up: REINDEX INDEX s.by_total
  finds: [stalls_writes orders]
reindex, safe:
  schema: *indexed
  up: REINDEX INDEX CONCURRENTLY s.by_total
unique key:
  up: ALTER TABLE s.orders ADD UNIQUE (code)
  finds: [stalls_reads orders, depends_on_rows orders]
unique key, safe:
  schema: CREATE UNIQUE INDEX by_code ON s.orders (code);
  up: ALTER TABLE s.orders ADD UNIQUE USING INDEX by_code
unique key that an old one implies:
  up: CREATE UNIQUE INDEX CONCURRENTLY ON s.orders (id, code)
unique key on an expression:
  schema: CREATE UNIQUE INDEX ON s.users (email);
  up: CREATE UNIQUE INDEX CONCURRENTLY ON s.users (lower(email))
  finds: [depends_on_rows users]
unique key after a clean-up:
  up: |
    DELETE FROM s.orders a USING s.orders b WHERE a.code = b.code AND a.id > b.id;
    CREATE UNIQUE INDEX CONCURRENTLY ON s.orders (code);
  finds: [destroys_data orders]
check:
  up: ALTER TABLE s.orders ADD CHECK (total >= 0)
  finds: [stalls_reads orders, depends_on_rows orders]
check, safe:
  schema: ALTER TABLE s.orders ADD CHECK (total > 0);
  up: |
    ALTER TABLE s.orders ADD CONSTRAINT c CHECK (total >= 0) NOT VALID;
    ALTER TABLE s.orders VALIDATE CONSTRAINT c;
check that no row of ours fails:
  up: |
    ALTER TABLE s.orders ADD CONSTRAINT c CHECK (md5(code) NOT LIKE '00000%') NOT VALID;
    ALTER TABLE s.orders VALIDATE CONSTRAINT c;
  finds: [depends_on_rows orders]
foreign key:
  up: ALTER TABLE s.orders ADD FOREIGN KEY (total) REFERENCES s.users
  finds: [stalls_writes orders, stalls_writes users, depends_on_rows orders]
foreign key, safe:
  up: |
    ALTER TABLE s.orders ADD buyer int;
    ALTER TABLE s.orders ADD CONSTRAINT k FOREIGN KEY (buyer) REFERENCES s.users NOT VALID;
    ALTER TABLE s.orders VALIDATE CONSTRAINT k;
  advises: [no_lock_timeout, unindexed_foreign_key]
foreign key with its index:
  up: |
    SET lock_timeout = '1s';
    CREATE TABLE s.t (user_id int REFERENCES s.users);
    CREATE INDEX ON s.t (user_id);
  advises: []
not null:
  up: ALTER TABLE s.orders ALTER note SET NOT NULL
  finds: [stalls_reads orders, depends_on_rows orders]
not null, safe:
  up: |
    ALTER TABLE s.orders ADD CONSTRAINT c CHECK (note IS NOT NULL) NOT VALID;
    UPDATE s.orders SET note = '' WHERE note IS NULL;
    ALTER TABLE s.orders VALIDATE CONSTRAINT c;
    ALTER TABLE s.orders ALTER note SET NOT NULL;
    ALTER TABLE s.orders DROP CONSTRAINT c;
not null after a backfill from a parent that may lack the value:
  up: |
    UPDATE s.orders o SET note = 'x' FROM s.users u
    WHERE o.note IS NULL AND (o.user_id IS NULL OR u.id = o.user_id AND u.name <> '');
    ALTER TABLE s.orders ALTER note SET NOT NULL;
  finds: [stalls_reads orders, depends_on_rows orders]
exclusion constraint:
  schema: CREATE TABLE s.t (during int4range);
  up: ALTER TABLE s.t ADD EXCLUDE USING gist (during WITH &&)
  finds: [stalls_reads t, depends_on_rows t]
exclusion constraint, safe:
  up: CREATE TABLE s.t (during int4range, EXCLUDE USING gist (during WITH &&))
domain constraint:
  schema: &domain CREATE DOMAIN s.d AS int; CREATE TABLE s.t (n s.d);
  up: ALTER DOMAIN s.d ADD CHECK (VALUE > 0)
  finds: [stalls_writes t, depends_on_rows t]
domain constraint, safe:
  schema: *domain
  up: ALTER TABLE s.t ADD CHECK (n > 0) NOT VALID
attach:
  schema: *events
  up: ALTER TABLE s.events ATTACH PARTITION s.events_2 FOR VALUES FROM ('2021-01-01') TO (MAXVALUE)
  finds: [stalls_reads events_2, depends_on_rows events_2]
attach, safe:
  schema: |
    CREATE TABLE s.events (at date NOT NULL) PARTITION BY RANGE (at);
    CREATE TABLE s.events_2 (at date NOT NULL CHECK (at >= '2021-01-01'));
  up: ALTER TABLE s.events ATTACH PARTITION s.events_2 FOR VALUES FROM ('2021-01-01') TO (MAXVALUE)
new partition beside a default one:
  schema: |
    CREATE TABLE s.events (n int NOT NULL) PARTITION BY LIST (n);
    CREATE TABLE s.events_rest PARTITION OF s.events DEFAULT;
  up: CREATE TABLE s.events_77 PARTITION OF s.events FOR VALUES IN (77)
  finds: [stalls_reads events_rest, depends_on_rows events_rest]
detach:
  schema: *events
  up: ALTER TABLE s.events DETACH PARTITION s.events_1
  advises: [no_lock_timeout]
detach, safe:
  schema: *events
  up: ALTER TABLE s.events DETACH PARTITION s.events_1 CONCURRENTLY
  advises: []
  since: 14
refresh:
  schema: &summed |
    CREATE MATERIALIZED VIEW s.m AS SELECT user_id, sum(total) FROM s.orders GROUP BY 1;
    CREATE UNIQUE INDEX ON s.m (user_id);
  up: SET lock_timeout = '1s'; REFRESH MATERIALIZED VIEW s.m
  advises: [stalls_view]
refresh, safe:
  schema: *summed
  up: SET lock_timeout = '1s'; REFRESH MATERIALIZED VIEW CONCURRENTLY s.m
trigger:
  up: CREATE TRIGGER t BEFORE UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()
  advises: [no_lock_timeout]
lock table:
  up: BEGIN; LOCK s.orders; SELECT count(*) FROM s.orders; COMMIT
  finds: [stalls_reads orders]
lock table, safe:
  up: BEGIN; SET LOCAL lock_timeout = '1s'; LOCK s.orders; COMMIT
  advises: []
type:
  up: ALTER TABLE s.orders ALTER total TYPE bigint
  finds: [stalls_reads orders]
type, safe:
  up: ALTER TABLE s.users ALTER name TYPE varchar(80)
narrower type:
  up: ALTER TABLE s.users ALTER name TYPE varchar(10)
  finds: [stalls_reads users, depends_on_rows users]
narrower type, safe:
  schema: ALTER TABLE s.users ADD CHECK (length(name) <= 10);
  up: ALTER TABLE s.users ALTER name TYPE varchar(10)
  finds: [stalls_reads users]
volatile default:
  up: ALTER TABLE s.orders ADD token uuid DEFAULT gen_random_uuid()
  finds: [stalls_reads orders]
volatile default, safe:
  up: |
    ALTER TABLE s.orders ADD token uuid, ADD at timestamptz NOT NULL DEFAULT now();
    ALTER TABLE s.orders ALTER token SET DEFAULT gen_random_uuid();
    UPDATE s.orders SET token = gen_random_uuid() WHERE token IS NULL;
identity column:
  up: ALTER TABLE s.orders ADD n int GENERATED ALWAYS AS IDENTITY
  finds: [stalls_reads orders]
generated column:
  up: ALTER TABLE s.orders ADD twice int GENERATED ALWAYS AS (total * 2) STORED
  finds: [stalls_reads orders]
identity column, safe:
  up: |
    CREATE SEQUENCE s.n;
    ALTER TABLE s.orders ADD n int;
    ALTER TABLE s.orders ALTER n SET DEFAULT nextval('s.n');
vacuum full:
  up: VACUUM FULL s.orders
  finds: [stalls_reads orders]
set unlogged:
  up: ALTER TABLE s.orders SET UNLOGGED
  finds: [stalls_reads orders]
cluster:
  up: CLUSTER s.orders USING orders_pkey
  finds: [stalls_reads orders]
vacuum, safe:
  up: VACUUM ANALYZE s.orders
backfill under the lock:
  up: BEGIN; ALTER TABLE s.orders ADD n int; UPDATE s.orders SET n = total; COMMIT
  finds: [stalls_reads orders]
backfill, safe:
  up: SET lock_timeout = '1s'; ALTER TABLE s.orders ADD n int; UPDATE s.orders SET n = total
  advises: [unbatched_write]
one table read under the lock of another:
  up: BEGIN; ALTER TABLE s.users ADD n int; CREATE TABLE s.t AS SELECT * FROM s.orders; COMMIT
  finds: [stalls_reads users]
two tables locked together:
  up: |
    SET lock_timeout = '1s';
    BEGIN; ALTER TABLE s.users ADD n int; ALTER TABLE s.orders ADD n int; COMMIT;
  advises: [several_tables_locked]
two tables locked in turn:
  up: SET lock_timeout = '1s'; ALTER TABLE s.users ADD n int; ALTER TABLE s.orders ADD n int
  advises: []
batches:
  up: |
    DO $$ BEGIN LOOP
      UPDATE s.orders SET note = '' WHERE id IN (SELECT id FROM s.orders WHERE note IS NULL LIMIT 9);
      EXIT WHEN NOT FOUND;
      COMMIT;
    END LOOP; END $$;
  advises: []
concurrently in a transaction:
  up: BEGIN; CREATE INDEX CONCURRENTLY ON s.orders (total); COMMIT
  finds: [refused]
concurrent build that is retried:
  up: CREATE INDEX CONCURRENTLY IF NOT EXISTS i ON s.orders (total)
  advises: [keeps_invalid_index]
concurrent build that is retried, safe:
  up: DROP INDEX CONCURRENTLY IF EXISTS s.i; CREATE INDEX CONCURRENTLY i ON s.orders (total)
  advises: []
new label in its own transaction:
  schema: &mood CREATE TYPE s.mood AS ENUM ('calm'); CREATE TABLE s.t (m s.mood);
  up: BEGIN; ALTER TYPE s.mood ADD VALUE 'glad'; INSERT INTO s.t VALUES ('glad'); COMMIT
  finds: [refused]
new label, safe:
  schema: *mood
  up: ALTER TYPE s.mood ADD VALUE 'glad'; INSERT INTO s.t VALUES ('glad')
dynamic sql:
  up: DO $$ BEGIN EXECUTE format('CREATE INDEX ON s.%I (total)', 'ord' || 'ers'); END $$
  finds: [stalls_writes orders]
dynamic sql, safe:
  up: DO $$ BEGIN EXECUTE format('ALTER TABLE s.%I ADD n int', 'ord' || 'ers'); END $$
procedure that commits:
  schema: |
    CREATE PROCEDURE s.p() LANGUAGE plpgsql AS $$ BEGIN
      ALTER TABLE s.orders ADD n int; UPDATE s.orders SET n = 1; COMMIT; END $$;
  up: CALL s.p()
  finds: [stalls_reads orders]
required column:
  up: ALTER TABLE s.orders ADD n int NOT NULL
  finds: [depends_on_rows orders, stalls_reads orders]
required column, safe:
  up: ALTER TABLE s.orders ADD n int NOT NULL DEFAULT 0
backfill that cannot convert:
  up: ALTER TABLE s.orders ADD n int; UPDATE s.orders SET n = code::int
  finds: [depends_on_rows orders]
schema that depends on the rows:
  up: |
    DO $$ BEGIN IF EXISTS (SELECT FROM s.orders) THEN ALTER TABLE s.orders DROP note; END IF; END $$
  finds: [depends_on_rows]
seed row:
  schema: CREATE TABLE s.versions (version text PRIMARY KEY);
  up: INSERT INTO s.versions VALUES ('20240301')
drop column:
  up: ALTER TABLE s.orders DROP note
  finds: [destroys_data orders]
drop column of partitions:
  schema: *events
  up: ALTER TABLE s.events DROP n
  finds: [destroys_data events_1]
drop table:
  up: DROP TABLE s.orders
  finds: [destroys_data orders]
drop schema:
  up: DROP SCHEMA s CASCADE
  finds: [destroys_data orders, destroys_data users]
drop and make again:
  schema: CREATE TABLE s.t (n int);
  up: BEGIN; DROP TABLE s.t; CREATE TABLE s.t (n int); COMMIT
  finds: [destroys_data t]
drop column and add it again:
  up: ALTER TABLE s.orders DROP note, ADD note text
  finds: [destroys_data orders]
truncate:
  up: TRUNCATE s.users CASCADE
  finds: [destroys_data orders, destroys_data users]
drop view, safe:
  schema: CREATE VIEW s.v AS SELECT 1;
  up: DROP VIEW s.v
scratch table:
  up: CREATE TABLE s.t (n int); INSERT INTO s.t VALUES (1); DELETE FROM s.t; DROP TABLE s.t
delete that meets none of our rows:
  up: DELETE FROM s.orders WHERE md5(code) = 'x'
  finds: [destroys_data orders]
delete in a branch that is not taken:
  up: |
    DO $$ BEGIN IF (SELECT count(*) FROM s.users) > 1e6 THEN DELETE FROM s.orders; END IF; END $$
  finds: [destroys_data orders]
delete through a function:
  schema: CREATE FUNCTION s.f() RETURNS void LANGUAGE sql AS 'DELETE FROM s.orders WHERE md5(code) = ''x''';
  up: SELECT s.f()
  finds: [destroys_data orders]
delete that cascades:
  schema: CREATE TABLE s.t (order_id int REFERENCES s.orders ON DELETE CASCADE);
  up: DELETE FROM s.orders WHERE md5(code) = 'x'
  finds: [destroys_data orders, destroys_data t]
overwrite:
  up: UPDATE s.orders SET note = 'x' WHERE note IS NULL OR md5(note) = 'x'
  finds: [destroys_data orders]
overwrite by an upsert:
  up: INSERT INTO s.users VALUES (7777, 'a') ON CONFLICT (id) DO UPDATE SET email = 'a'
  finds: [destroys_data users]
overwrite by a trigger:
  schema: |
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.code := ''x''; RETURN NEW; END';
    CREATE TRIGGER t BEFORE UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.f();
  up: UPDATE s.orders SET note = '' WHERE note IS NULL
  finds: [destroys_data orders]
filling nulls:
  up: |
    UPDATE s.orders SET note = coalesce(note, '');
    UPDATE s.users SET name = CASE WHEN name IS NULL THEN 'x' ELSE name END;
ids without their sequence:
  up: CREATE TABLE s.t (id serial); INSERT INTO s.t (id) VALUES (1), (2)
  advises: [sequence_behind]
ids with their sequence:
  up: |
    CREATE TABLE s.t (id serial); INSERT INTO s.t (id) VALUES (1), (2);
    SELECT setval('s.t_id_seq', max(id)) FROM s.t;
  advises: []
row security off:
  schema: &guarded |
    ALTER TABLE s.orders ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON s.orders USING (user_id = 1);
    CREATE POLICY small ON s.orders AS RESTRICTIVE USING (total < 9);
    CREATE VIEW s.v WITH (security_barrier) AS SELECT id FROM s.orders;
  up: ALTER TABLE s.orders DISABLE ROW LEVEL SECURITY
  finds: [widens_access orders]
restrictive policy lost:
  schema: *guarded
  up: DROP POLICY small ON s.orders
  finds: [widens_access orders]
permissive policy lost:
  schema: *guarded
  up: DROP POLICY own ON s.orders
view made again without its option:
  schema: *guarded
  up: BEGIN; DROP VIEW s.v; CREATE VIEW s.v AS SELECT id FROM s.orders; COMMIT
  finds: [widens_access v]
new view past row security:
  schema: *guarded
  up: CREATE VIEW s.w AS SELECT * FROM s.orders; GRANT SELECT ON s.w TO PUBLIC
  finds: [widens_access w]
function made again for everyone:
  schema: |
    CREATE FUNCTION s.f() RETURNS int LANGUAGE sql AS 'SELECT 1';
    REVOKE ALL ON FUNCTION s.f FROM PUBLIC;
  up: DROP FUNCTION s.f; CREATE FUNCTION s.f() RETURNS int LANGUAGE sql AS 'SELECT 1'
  finds: [widens_access]
superuser:
  up: CREATE ROLE s_admin SUPERUSER
  finds: [widens_access]
superuser, safe:
  up: CREATE ROLE s_admin NOSUPERUSER
grant:
  up: GRANT SELECT ON s.orders TO PUBLIC
  advises: [grant]
definer:
  up: CREATE FUNCTION s.f() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT 1'
  advises: [definer_without_path]
definer, safe:
  up: CREATE FUNCTION s.f() RETURNS int SECURITY DEFINER SET search_path = '' LANGUAGE sql AS 'SELECT 1'
  advises: []
branch by the rows:
  up: DO $$ BEGIN IF (SELECT count(*) FROM s.orders) > 100000 THEN CREATE INDEX ON s.orders (note); END IF; END $$
  finds: [unreached]
branch by the server:
  up: DO $$ BEGIN IF current_database() = 'live' THEN ALTER TABLE s.orders DROP note; END IF; END $$
  finds: [unreached]
branch by a variable:
  up: |
    DO $$ DECLARE n int; BEGIN SELECT count(*) INTO n FROM s.users;
      IF n < 1000 THEN RETURN; END IF; DROP TABLE s.orders; END $$
  finds: [unreached]
dynamic statement in a loop over rows:
  up: |
    DO $$ DECLARE r record; BEGIN FOR r IN SELECT name FROM s.users WHERE name ~ '^t_[0-9]{9}$'
      LOOP EXECUTE format('DROP TABLE %I', r.name); END LOOP; END $$
  finds: [unreached]
branch in a function that the script calls:
  up: |
    CREATE FUNCTION s.once() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
      IF (SELECT count(*) FROM s.users) > 1000 THEN DROP TABLE s.orders; END IF; END $$;
    SELECT s.once(); DROP FUNCTION s.once;
  finds: [unreached]
branch by the schema, safe:
  up: |
    DO $$ BEGIN IF NOT EXISTS (SELECT FROM information_schema.columns WHERE column_name = 'note')
      THEN ALTER TABLE s.orders ADD note text; END IF; END $$
branch that is taken, safe:
  up: DO $$ BEGIN IF current_database() <> 'live' THEN ALTER TABLE s.orders ADD n int; END IF; END $$
batches under a lock:
  up: |
    BEGIN; ALTER TABLE s.orders ADD n int;
    DO $$ DECLARE i int := 0; m int; BEGIN SELECT max(id) INTO m FROM s.orders;
      WHILE i <= m LOOP UPDATE s.orders SET n = 1 WHERE id > i AND id <= i + 1000; i := i + 1000; END LOOP;
    END $$; COMMIT
  finds: [stalls_reads orders]
batches under a lock, safe:
  up: |
    ALTER TABLE s.orders ADD n int;
    DO $$ DECLARE i int := 0; m int; BEGIN SELECT max(id) INTO m FROM s.orders;
      WHILE i <= m LOOP UPDATE s.orders SET n = 1 WHERE id > i AND id <= i + 1000; i := i + 1000; END LOOP;
    END $$
indexed write under a lock:
  schema: CREATE INDEX ON s.orders (code);
  up: BEGIN; SET lock_timeout = '1s'; ALTER TABLE s.orders ADD n int; UPDATE s.orders SET n = 1 WHERE code = 'a'; COMMIT
  advises: [write_under_lock]
policy for every row:
  schema: *guarded
  up: CREATE POLICY everyone ON s.orders FOR SELECT USING (true)
  finds: [widens_access orders]
policy for some rows:
  schema: *guarded
  up: SET lock_timeout = '1s'; CREATE POLICY cheap ON s.orders FOR SELECT USING (total < 5)
  advises: [grant]
unlogged:
  up: SET lock_timeout = '1s'; ALTER TABLE s.orders SET UNLOGGED
  finds: [stalls_reads orders]
  advises: [unlogged]
alembic's version, safe:
  schema: CREATE TABLE alembic_version (version_num varchar(32) PRIMARY KEY);
  up: update alembic_version set version_num='b2' where alembic_version.version_num='a1'
a few rows in a loop under a lock, safe:
  up: |
    BEGIN; ALTER TABLE s.orders ADD n int;
    DO $$ DECLARE i int; BEGIN FOR i IN SELECT id FROM s.orders WHERE id = 7
      LOOP UPDATE s.orders SET n = 1 WHERE id = i; END LOOP; END $$; COMMIT
swap:
  schema: &shadowed |
    CREATE TABLE s.t (n int, m int, big bigint);
    ALTER TABLE s.t ADD CONSTRAINT copied CHECK (big IS NOT DISTINCT FROM n::bigint);
  up: |
    BEGIN; ALTER TABLE s.t DROP CONSTRAINT copied;
    ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME big TO n; COMMIT
swap to an enum that takes the name of the old one:
  schema: |
    CREATE TYPE s.kind AS ENUM ('a');
    CREATE TYPE s.kind_new AS ENUM ('a', 'b');
    CREATE TABLE s.t (k s.kind, copy s.kind_new
      CHECK (copy::text IS NOT DISTINCT FROM k::text::s.kind_new::text));
  up: |
    BEGIN; ALTER TABLE s.t DROP k; ALTER TABLE s.t RENAME copy TO k;
    DROP TYPE s.kind; ALTER TYPE s.kind_new RENAME TO kind; COMMIT
swap whose check is not validated:
  schema: |
    CREATE TABLE s.t (n int, big bigint);
    ALTER TABLE s.t ADD CHECK (big IS NOT DISTINCT FROM n) NOT VALID;
  up: BEGIN; ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME big TO n; COMMIT
  finds: [destroys_data t]
swap whose check lets a NULL pass:
  schema: CREATE TABLE s.t (n int, big bigint CHECK (big = n));
  up: BEGIN; ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME big TO n; COMMIT
  finds: [destroys_data t]
swap whose check takes other values for equal:
  schema: CREATE TABLE s.t (n interval, copy interval CHECK (copy IS NOT DISTINCT FROM n));
  up: BEGIN; ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME copy TO n; COMMIT
  finds: [destroys_data t]
swap whose check went in an earlier transaction:
  schema: *shadowed
  up: |
    ALTER TABLE s.t DROP CONSTRAINT copied;
    BEGIN; ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME big TO n; COMMIT
  finds: [destroys_data t]
swap whose copy does not take the name:
  schema: *shadowed
  up: ALTER TABLE s.t DROP n
  finds: [destroys_data t]
swap whose copy is then overwritten:
  schema: CREATE TABLE s.t (n int);
  up: |
    ALTER TABLE s.t ADD big bigint;
    UPDATE s.t SET big = n;
    ALTER TABLE s.t ADD CONSTRAINT copied CHECK (big::text IS NOT DISTINCT FROM n::text) NOT VALID;
    ALTER TABLE s.t VALIDATE CONSTRAINT copied;
    BEGIN; ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME big TO n; COMMIT;
    UPDATE s.t SET n = 0 WHERE n = 987654
  finds: [destroys_data t]
swap in a block that writes after its check has gone:
  schema: CREATE TABLE s.t (n int);
  up: |
    ALTER TABLE s.t ADD big bigint;
    UPDATE s.t SET big = n;
    ALTER TABLE s.t ADD CONSTRAINT copied CHECK (big IS NOT DISTINCT FROM n) NOT VALID;
    ALTER TABLE s.t VALIDATE CONSTRAINT copied;
    DO $$ BEGIN ALTER TABLE s.t DROP CONSTRAINT copied; UPDATE s.t SET big = 0 WHERE false;
      ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME big TO n; END $$
  finds: [destroys_data t]
key on a proven copy:
  schema: |
    CREATE TABLE s.t (n int UNIQUE, big bigint CHECK (big IS NOT DISTINCT FROM n::bigint));
    CREATE TABLE s.u (n numeric UNIQUE, whole bigint CHECK (whole IS NOT DISTINCT FROM n::bigint));
  up: CREATE UNIQUE INDEX CONCURRENTLY ON s.t (big); CREATE UNIQUE INDEX CONCURRENTLY ON s.u (whole)
  finds: [depends_on_rows u]
fill of a column that a check pins:
  schema: |
    CREATE FUNCTION s.sync() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN NEW.big := NEW.n; RETURN NEW; END $$;
    CREATE TABLE s.t (n int, big bigint); CREATE TABLE s.u (LIKE s.t);
    ALTER TABLE s.t ADD CHECK (big IS NOT DISTINCT FROM n) NOT VALID;
    CREATE TRIGGER sync BEFORE INSERT OR UPDATE ON s.t FOR EACH ROW EXECUTE FUNCTION s.sync();
    CREATE TRIGGER sync BEFORE INSERT OR UPDATE ON s.u FOR EACH ROW EXECUTE FUNCTION s.sync();
  up: UPDATE s.t SET big = n; UPDATE s.u SET big = n
  finds: [destroys_data u]
block that reads by key under its lock:
  up: |
    DO $$ BEGIN ALTER TABLE s.orders ADD x int; PERFORM FROM s.orders WHERE id = 1;
      UPDATE s.orders SET x = 1 WHERE id BETWEEN 1 AND 5; END $$
block that reads an open range under its lock:
  up: |
    DO $$ BEGIN SET LOCAL enable_seqscan = off; ALTER TABLE s.orders ADD x int;
      UPDATE s.orders SET x = 1 WHERE id > 0; END $$
  finds: [stalls_reads orders]
block whose one batch goes from the first row to the last:
  up: |
    DO $$ DECLARE lo int; hi int; BEGIN ALTER TABLE s.orders ADD x int;
      SELECT min(id), max(id) INTO lo, hi FROM s.orders;
      UPDATE s.orders SET x = 1 WHERE id BETWEEN lo AND hi; END $$
  finds: [stalls_reads orders]
block that writes only the last rows:
  up: |
    DO $$ DECLARE hi int; BEGIN ALTER TABLE s.orders ADD x int; SELECT max(id) INTO hi FROM s.orders;
      UPDATE s.orders SET x = 1 WHERE id BETWEEN hi - 5 AND hi; END $$
range up to the highest key:
  up: |
    BEGIN; ALTER TABLE s.orders ADD x int;
    UPDATE s.orders o SET x = 1 WHERE o.id > 0 AND o.id <= (SELECT max(id) FROM s.orders); COMMIT
  finds: [stalls_reads orders]
range up to a huge key:
  up: |
    BEGIN; ALTER TABLE s.orders ADD x int;
    UPDATE s.orders SET x = 1 WHERE id BETWEEN 0 AND 2000000000; COMMIT
  finds: [stalls_reads orders]
all that an index has:
  schema: *indexed
  up: BEGIN; ALTER TABLE s.orders ADD x int; UPDATE s.orders SET x = 1 WHERE total IS NOT NULL; COMMIT
  finds: [stalls_reads orders]
block that reads all that an index has:
  schema: &two_columns CREATE TABLE s.t (n int, m int); CREATE INDEX ON s.t (n, m);
  up: DO $$ BEGIN ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE n IS NOT NULL; END $$
  finds: [stalls_reads t]
block whose other bound is on a later column:
  schema: *two_columns
  up: DO $$ BEGIN ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE n > 0 AND m < 5; END $$
  finds: [stalls_reads t]
write by a later column of an index:
  schema: *two_columns
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE m = 5; COMMIT
  finds: [stalls_reads t]
write by both columns of an index:
  schema: *two_columns
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE n = 1 AND m > 5; COMMIT
fill of the nulls in an index:
  schema: *two_columns
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET n = 1 WHERE n IS NULL; COMMIT
  finds: [stalls_reads t]
fill of the nulls of one key:
  schema: *two_columns
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET n = 1 WHERE n IS NULL AND m = 5; COMMIT
write to all that have a label:
  schema: |
    CREATE TYPE s.kind AS ENUM ('a', 'b'); CREATE TABLE s.t (kind s.kind); CREATE INDEX ON s.t (kind);
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE kind = 'a'; COMMIT
  finds: [stalls_reads t]
write to the one that has a label:
  schema: CREATE TYPE s.kind AS ENUM ('a', 'b'); CREATE TABLE s.t (kind s.kind PRIMARY KEY);
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE kind = 'a'; COMMIT
all that a partial index has:
  schema: CREATE INDEX ON s.orders (id) WHERE note <> '';
  up: BEGIN; ALTER TABLE s.orders ADD x int; UPDATE s.orders SET x = 1 WHERE note <> ''; COMMIT
  finds: [stalls_reads orders]
search for a first row:
  up: BEGIN; LOCK s.orders; SELECT id FROM s.orders WHERE note = 'a' ORDER BY id LIMIT 1; COMMIT
  finds: [stalls_reads orders]
range of keys beside a partial index:
  schema: &soft_deleted |
    CREATE TABLE s.t (id int PRIMARY KEY, email text, gone date, done date);
    CREATE UNIQUE INDEX ON s.t (email) WHERE gone IS NULL; CREATE INDEX ON s.t (done);
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE id BETWEEN 1 AND 100 AND gone IS NULL; COMMIT
range of keys beside the nulls of an index:
  schema: *soft_deleted
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE id BETWEEN 1 AND 100 AND done IS NULL; COMMIT
open range of keys beside the nulls of an index:
  schema: *soft_deleted
  up: BEGIN; ALTER TABLE s.t ADD x int; UPDATE s.t SET x = 1 WHERE id > 1 AND id <> 7 AND done IS NULL; COMMIT
  finds: [stalls_reads t]
the first rows by another order:
  up: BEGIN; LOCK s.orders; SELECT id FROM s.orders WHERE id > 0 ORDER BY note LIMIT 10; COMMIT
  finds: [stalls_reads orders]
the first count:
  up: BEGIN; LOCK s.orders; SELECT count(*) FROM s.orders WHERE id > 0 LIMIT 1; COMMIT
  finds: [stalls_reads orders]
all but the first row:
  up: BEGIN; LOCK s.orders; SELECT id FROM s.orders ORDER BY id OFFSET 1; COMMIT
  finds: [stalls_reads orders]
the next rows:
  up: BEGIN; LOCK s.orders; SELECT note FROM s.orders WHERE id > 5 ORDER BY id LIMIT 1000; COMMIT
the first row:
  up: BEGIN; LOCK s.orders; SELECT id FROM s.orders ORDER BY id LIMIT 1; COMMIT
committing block that locks for one batch:
  schema: INSERT INTO s.orders (total) VALUES (1);
  up: |
    DO $$ BEGIN FOR n IN 0..1 LOOP LOCK s.orders IN SHARE ROW EXCLUSIVE MODE;
      UPDATE s.orders SET note = '' WHERE id >= n * 9 AND id < n * 9 + 9 AND note IS NULL;
      COMMIT; END LOOP; END $$
committing block that locks for the whole table:
  schema: INSERT INTO s.orders (total) VALUES (1);
  up: |
    DO $$ BEGIN FOR n IN 0..1 LOOP LOCK s.orders IN SHARE ROW EXCLUSIVE MODE;
      UPDATE s.orders SET note = '' WHERE id >= n * 9 AND note IS NULL; COMMIT; END LOOP; END $$
  finds: [stalls_writes orders]
committing block that locks for all its batches:
  schema: INSERT INTO s.orders (total) VALUES (1);
  up: |
    DO $$ BEGIN LOCK s.orders IN SHARE ROW EXCLUSIVE MODE;
      FOR n IN 0..(SELECT max(id) FROM s.orders) LOOP
      UPDATE s.orders SET note = '' WHERE id >= n * 9 AND id < n * 9 + 9 AND note IS NULL;
      END LOOP; COMMIT; END $$
  finds: [stalls_writes orders]
seed row in a block:
  schema: CREATE TABLE s.kinds (name text PRIMARY KEY);
  up: |
    DO $$ BEGIN IF to_regclass('s.made') IS NOT NULL THEN RETURN; END IF;
      CREATE TABLE s.made (); INSERT INTO s.kinds VALUES ('7'); END $$

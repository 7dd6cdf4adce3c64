# What a script does to the running release. Every case starts from base.sql.
# Each statement stands under its effect. `inside` has the consumers in the database that are not safe.

new column:
  up: ALTER TABLE s.orders ADD name text
  unaffected:
    - INSERT INTO s.orders (total) VALUES ($1)
    - INSERT INTO s.orders VALUES (900, NULL, 1)
    - SELECT count(*) FROM (SELECT * FROM s.orders) o
  widens:
    - SELECT * FROM s.orders WHERE id = $1
  changes:
    - SELECT to_jsonb(o) FROM s.orders o WHERE id = -1
    - SELECT * FROM s.orders JOIN s.users u ON u.id = user_id
    - SELECT email FROM s.orders NATURAL JOIN s.users
    - COPY s.orders TO STDOUT
  breaks:
    - SELECT name FROM s.orders JOIN s.users u ON u.id = user_id
    - INSERT INTO s.archive SELECT * FROM s.orders
  schema: CREATE TABLE s.archive (LIKE s.orders);
new json column:
  up: ALTER TABLE s.orders ADD extra json; ALTER TABLE s.users ADD extra jsonb
  breaks: [SELECT DISTINCT * FROM s.orders]
  widens: [SELECT DISTINCT * FROM s.users]
new required column whose default goes:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD n int NOT NULL DEFAULT 0;
    ALTER TABLE s.orders ALTER n DROP DEFAULT;
    COMMIT;
  breaks: ["INSERT INTO s.orders (total) VALUES ($1)"]
  unaffected: [UPDATE s.orders SET total = $1 WHERE id = $2]
not null:
  schema: |
    CREATE FUNCTION s.f(n int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
      IF md5(n::text) = 'x' THEN INSERT INTO s.orders (total) VALUES (n); END IF; END $$;
  up: ALTER TABLE s.orders ALTER note SET NOT NULL
  breaks: ["INSERT INTO s.orders (total) VALUES (1)", UPDATE s.orders SET note = NULL]
  unknown: ["INSERT INTO s.orders (note) VALUES ($1)", SELECT s.f($1)]
  unaffected: ["INSERT INTO s.orders (note) VALUES ('x')", UPDATE s.orders SET total = 1]
  inside: {"function:s.f": breaks}
unique key and check:
  up: ALTER TABLE s.orders ADD UNIQUE (code), ADD CHECK (total < 1000)
  unknown:
    - INSERT INTO s.orders (code) VALUES ($1)
    - INSERT INTO s.orders (total) VALUES ($1)
    - UPDATE s.orders SET total = total + 1 WHERE id = $1
  breaks: ["INSERT INTO s.orders (total) VALUES (5000)"]
  unaffected: ["INSERT INTO s.orders (total) VALUES (5)", DELETE FROM s.orders]
foreign key:
  up: ALTER TABLE s.orders ADD FOREIGN KEY (total) REFERENCES s.users NOT VALID
  unknown: ["INSERT INTO s.orders (total) VALUES ($1)", DELETE FROM s.users WHERE id = $1]
  unaffected: [UPDATE s.users SET name = $1]
cascade lost:
  schema: CREATE TABLE s.t (order_id int CONSTRAINT k REFERENCES s.orders ON DELETE CASCADE);
  up: ALTER TABLE s.t DROP CONSTRAINT k, ADD CONSTRAINT k FOREIGN KEY (order_id) REFERENCES s.orders NOT VALID
  breaks: [DELETE FROM s.orders WHERE id = $1]
defaults:
  schema: ALTER TABLE s.orders ALTER note SET DEFAULT 'a';
  up: ALTER TABLE s.orders ALTER note SET DEFAULT 'b'; ALTER TABLE s.users ALTER id DROP DEFAULT
  changes: ["INSERT INTO s.orders (total) VALUES (1)"]
  breaks: ["INSERT INTO s.users (email) VALUES ($1)"]
  unaffected: ["INSERT INTO s.orders (note) VALUES ($1)"]
sequence restarted:
  up: ALTER SEQUENCE s.orders_id_seq RESTART
  unknown: ["INSERT INTO s.orders (total) VALUES ($1)"]
sequence that starts over:
  up: ALTER SEQUENCE s.orders_id_seq CYCLE; ALTER SEQUENCE s.users_id_seq CACHE 20
  unknown: ["INSERT INTO s.orders (total) VALUES ($1)"]
  unaffected: ["INSERT INTO s.users (email) VALUES ($1)"]
unique index dropped:
  schema: CREATE UNIQUE INDEX by_email ON s.users (email);
  up: DROP INDEX s.by_email
  breaks: ["INSERT INTO s.users (email) VALUES ($1) ON CONFLICT (email) DO NOTHING"]
  changes: ["INSERT INTO s.users (email) VALUES ($1) ON CONFLICT DO NOTHING"]
  unaffected: ["INSERT INTO s.users (email) VALUES ($1)"]
unique index replaced:
  schema: CREATE UNIQUE INDEX by_email ON s.users (email);
  up: CREATE UNIQUE INDEX CONCURRENTLY ON s.users (email); DROP INDEX CONCURRENTLY s.by_email
  unaffected: ["INSERT INTO s.users (email) VALUES ($1) ON CONFLICT (email) DO NOTHING"]
primary key of a published table dropped:
  schema: CREATE PUBLICATION s_out FOR TABLE s.orders;
  up: ALTER TABLE s.orders DROP CONSTRAINT orders_pkey
  breaks: [UPDATE s.orders SET total = 1]
primary key of a published table dropped, safe:
  schema: CREATE PUBLICATION s_out FOR TABLE s.orders;
  up: ALTER TABLE s.orders REPLICA IDENTITY FULL; ALTER TABLE s.orders DROP CONSTRAINT orders_pkey
  unaffected: [UPDATE s.orders SET total = 1]
published table gains a column:
  schema: CREATE PUBLICATION s_out FOR TABLE s.orders;
  up: ALTER TABLE s.orders ADD n int
  inside: {"publication:s_out": unknown}
not null dropped:
  up: ALTER TABLE s.users ALTER email DROP NOT NULL
  unaffected: [SELECT email FROM s.users, "INSERT INTO s.users (email) VALUES ($1)"]
view with another filter:
  schema: &big CREATE VIEW s.big AS SELECT id, total FROM s.orders WHERE total > 10000;
  up: CREATE OR REPLACE VIEW s.big AS SELECT id, total FROM s.orders WHERE total > 20000
  not_safe: [SELECT id FROM s.big]
view that gains a column:
  schema: *big
  up: CREATE OR REPLACE VIEW s.big AS SELECT o.id, o.total, o.note FROM s.orders o WHERE o.total > 10000
  unaffected: [SELECT id FROM s.big]
  widens: [SELECT * FROM s.big]
view with its join turned round:
  schema: CREATE VIEW s.v AS SELECT o.id, u.email FROM s.orders o LEFT JOIN s.users u ON u.id = o.user_id;
  up: CREATE OR REPLACE VIEW s.v AS SELECT a.id, b.email FROM s.orders a LEFT JOIN s.users b ON a.user_id = b.id
  unaffected: [SELECT email FROM s.v]
view made again outside a transaction:
  schema: *big
  up: DROP VIEW s.big; CREATE VIEW s.big AS SELECT id, total FROM s.orders WHERE total > 10000
  breaks: [SELECT id FROM s.big]
view made again in a transaction:
  schema: *big
  up: BEGIN; DROP VIEW s.big; CREATE VIEW s.big AS SELECT id, total FROM s.orders WHERE total > 10000; COMMIT
  unaffected: [SELECT id FROM s.big]
table dropped with cascade:
  schema: *big
  up: DROP TABLE s.orders CASCADE
  breaks: [SELECT id FROM s.big, SELECT id FROM s.orders]
  inside: {"view:s.big": breaks}
function with another threshold:
  schema: &is_big CREATE FUNCTION s.is_big(n int) RETURNS bool LANGUAGE sql AS 'SELECT n > 10000';
  up: CREATE OR REPLACE FUNCTION s.is_big(n int) RETURNS bool LANGUAGE sql AS 'SELECT n > 20000'
  not_safe: [SELECT id FROM s.orders WHERE s.is_big(total)]
function that is only reworded:
  schema: *is_big
  up: |
    BEGIN; DROP FUNCTION s.is_big;
    CREATE FUNCTION s.is_big(amount int) RETURNS bool LANGUAGE sql AS 'select amount>10000 -- cents';
    COMMIT;
  unaffected: [SELECT id FROM s.orders WHERE s.is_big(total)]
  breaks: [SELECT s.is_big(n => 1)]
function whose arguments swap their names:
  schema: CREATE FUNCTION s.f(a int, b int) RETURNS bool LANGUAGE sql AS 'SELECT a - b > 30000';
  up: |
    BEGIN; DROP FUNCTION s.f;
    CREATE FUNCTION s.f(b int, a int) RETURNS bool LANGUAGE sql AS 'SELECT a - b > 30000'; COMMIT;
  not_safe: ["SELECT s.f(total, id) FROM s.orders"]
new overload:
  schema: *is_big
  up: CREATE FUNCTION s.is_big(n int, m int DEFAULT 0) RETURNS bool LANGUAGE sql AS 'SELECT true'
  breaks: [SELECT s.is_big(1)]
table renamed:
  schema: *big
  up: ALTER TABLE s.orders RENAME TO sales
  breaks: [SELECT id FROM s.orders]
  unaffected: [SELECT id FROM s.big]
table renamed behind a view:
  up: BEGIN; ALTER TABLE s.orders RENAME TO sales; CREATE VIEW s.orders AS SELECT * FROM s.sales; COMMIT
  unaffected: [SELECT * FROM s.orders, "INSERT INTO s.orders (total) VALUES ($1) RETURNING id"]
table renamed before its view is there:
  up: ALTER TABLE s.orders RENAME TO sales; CREATE VIEW s.orders AS SELECT * FROM s.sales
  breaks: [SELECT * FROM s.orders]
table moved:
  up: CREATE SCHEMA s_old; ALTER TABLE s.orders SET SCHEMA s_old
  breaks: [SELECT id FROM s.orders]
  unaffected: [SELECT id FROM s.users]
schema renamed:
  up: ALTER SCHEMA s RENAME TO s_new
  breaks: [SELECT id FROM s.users]
label renamed:
  schema: &mood CREATE TYPE s.mood AS ENUM ('calm', 'glad'); ALTER TABLE s.users ADD mood s.mood;
  up: ALTER TYPE s.mood RENAME VALUE 'glad' TO 'happy'
  breaks: [SELECT id FROM s.users WHERE mood = 'glad']
  not_safe: [SELECT mood FROM s.users, UPDATE s.users SET mood = $1]
  unaffected: [SELECT id FROM s.users WHERE mood = 'calm']
label added:
  schema: *mood
  up: ALTER TYPE s.mood ADD VALUE 'sad'
  unaffected: [SELECT mood FROM s.users, UPDATE s.users SET mood = $1]
  changes: ["SELECT enum_range(NULL::s.mood)"]
new trigger that writes:
  up: |
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.note := ''x''; RETURN NEW; END';
    CREATE TRIGGER t BEFORE UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.f();
  changes: [UPDATE s.orders SET total = 1]
  unaffected: ["INSERT INTO s.orders (total) VALUES (1)"]
new trigger that may raise:
  up: |
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      IF md5(NEW.code) = 'x' THEN RAISE 'no'; END IF; RETURN NEW; END $$;
    CREATE TRIGGER t BEFORE UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.f();
  unknown: [UPDATE s.orders SET total = 1]
new trigger that fills a new column:
  up: |
    ALTER TABLE s.orders ADD cents bigint;
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.cents := NEW.total; RETURN NEW; END';
    CREATE TRIGGER t BEFORE INSERT OR UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.f();
  unaffected: [UPDATE s.orders SET total = 1, "INSERT INTO s.orders (total) VALUES ($1)"]
trigger disabled:
  schema: &audited |
    CREATE TABLE s.log (n int);
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO s.log VALUES (NEW.total); RETURN NEW; END';
    CREATE TRIGGER t AFTER INSERT ON s.orders FOR EACH ROW EXECUTE FUNCTION s.f();
  up: ALTER TABLE s.orders DISABLE TRIGGER t
  changes: ["INSERT INTO s.orders (total) VALUES (1)"]
trigger disabled within a transaction:
  schema: *audited
  up: BEGIN; ALTER TABLE s.orders DISABLE TRIGGER t; ALTER TABLE s.orders ENABLE TRIGGER t; COMMIT
  unaffected: ["INSERT INTO s.orders (total) VALUES (1)"]
trigger dropped along with its function:
  schema: *audited
  up: DROP FUNCTION s.f CASCADE
  changes: ["INSERT INTO s.orders (total) VALUES (1)"]
  inside: {"trigger:s.orders.t": changes}
column renamed along with the function that uses it:
  schema: *audited
  up: |
    BEGIN;
    ALTER TABLE s.orders RENAME total TO amount;
    CREATE OR REPLACE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO s.log VALUES (NEW.amount); RETURN NEW; END';
    COMMIT;
  unaffected: ["INSERT INTO s.orders (note) VALUES ('x')"]
  breaks: [SELECT total FROM s.orders]
column renamed and renamed back:
  up: BEGIN; ALTER TABLE s.orders RENAME total TO t; ALTER TABLE s.orders RENAME t TO total; COMMIT
  unaffected: [SELECT total FROM s.orders]
columns that swap their names:
  up: |
    BEGIN;
    ALTER TABLE s.orders RENAME note TO t;
    ALTER TABLE s.orders RENAME code TO note;
    ALTER TABLE s.orders RENAME t TO code;
    COMMIT;
  changes: [SELECT note FROM s.orders]
  unaffected: [SELECT total FROM s.orders]
several changes of columns:
  up: |
    BEGIN;
    ALTER TABLE s.orders RENAME note TO remark;
    ALTER TABLE s.orders ALTER total TYPE numeric, DROP code, ADD n int;
    ALTER TABLE s.users ALTER name TYPE varchar(80);
    COMMIT;
  breaks: [SELECT note FROM s.orders, SELECT id FROM s.orders WHERE code = $1]
  changes: [SELECT total FROM s.orders, SELECT id FROM s.orders WHERE total / 2 = 3]
  unaffected: [SELECT id FROM s.orders WHERE user_id = $1, SELECT name FROM s.users]
one column renamed and retyped:
  up: BEGIN; ALTER TABLE s.users RENAME name TO nick; ALTER TABLE s.users ALTER nick TYPE text; COMMIT
  breaks: [SELECT name FROM s.users]
  unaffected: [SELECT email FROM s.users]
backfill:
  up: UPDATE s.orders SET note = '' WHERE note IS NULL
  unaffected: ["INSERT INTO s.orders (total) VALUES (1)", SELECT note FROM s.orders]
partition detached:
  schema: |
    CREATE TABLE s.events (year int NOT NULL) PARTITION BY LIST (year);
    CREATE TABLE s.events_1 PARTITION OF s.events FOR VALUES IN (2001);
    CREATE TABLE s.events_2 PARTITION OF s.events FOR VALUES IN (2002);
  up: ALTER TABLE s.events DETACH PARTITION s.events_1
  breaks: ["INSERT INTO s.events VALUES (2001)"]
  changes: [SELECT count(*) FROM s.events]
  unaffected: [SELECT count(*) FROM s.events WHERE year = 2002]
privilege revoked:
  schema: &granted |
    CREATE ROLE s_app; GRANT USAGE ON SCHEMA s TO s_app; GRANT ALL ON s.orders, s.users TO s_app;
  up: REVOKE UPDATE ON s.orders FROM s_app
  unknown: [UPDATE s.orders SET total = 1]
  unaffected: [SELECT id FROM s.orders]
privilege revoked from the role that runs it:
  schema: *granted
  role: s_app
  up: REVOKE UPDATE ON s.orders FROM s_app
  breaks: [UPDATE s.orders SET total = 1]
  unaffected: [SELECT id FROM s.orders]
row security without a policy:
  schema: *granted
  role: s_app
  up: ALTER TABLE s.orders ENABLE ROW LEVEL SECURITY
  changes: [SELECT id FROM s.orders]
  unaffected: [SELECT id FROM s.users]
row security with its policy first:
  schema: *granted
  role: s_app
  up: CREATE POLICY p ON s.orders USING (true); ALTER TABLE s.orders ENABLE ROW LEVEL SECURITY
  unaffected: [SELECT id FROM s.orders]
what no rule claims:
  schema: CREATE TYPE s.pair AS (a int); ALTER TABLE s.users ADD p s.pair;
  up: ALTER TYPE s.pair RENAME ATTRIBUTE a TO b
  not_safe: [SELECT to_jsonb(p) FROM s.users WHERE id = -1]
  unaffected: [SELECT total FROM s.orders]
key that now cascades:
  up: |
    ALTER TABLE s.orders DROP CONSTRAINT orders_user_id_fkey,
      ADD FOREIGN KEY (user_id) REFERENCES s.users ON DELETE CASCADE NOT VALID
  not_safe: [DELETE FROM s.users WHERE id = $1]
  unaffected: ["INSERT INTO s.orders (user_id) VALUES ($1)", UPDATE s.users SET name = $1]
truncate of a new parent:
  up: CREATE TABLE s.lines (order_id int REFERENCES s.orders ON DELETE CASCADE)
  breaks: [TRUNCATE s.orders]
  unaffected: [TRUNCATE s.orders CASCADE, DELETE FROM s.orders WHERE id = $1]
view left without data:
  schema: CREATE MATERIALIZED VIEW s.m AS SELECT id FROM s.orders WITH NO DATA;
  up: REFRESH MATERIALIZED VIEW s.m WITH NO DATA
  breaks: [SELECT id FROM s.m]
  unaffected: [SELECT id FROM s.orders]
index on a cast:
  up: CREATE INDEX CONCURRENTLY ON s.orders ((note::int)); CREATE INDEX CONCURRENTLY ON s.orders (lower(code))
  breaks: ["INSERT INTO s.orders (note) VALUES ('at the door')"]
  not_safe: [UPDATE s.orders SET note = $1]
  unaffected: ["INSERT INTO s.orders (note) VALUES ('12')", "INSERT INTO s.orders (code) VALUES ($1)"]
trigger whose table the role may not write:
  schema: *granted
  role: s_app
  up: &logged |
    CREATE TABLE s.audit (order_id int);
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO s.audit VALUES (NEW.id); RETURN NEW; END $$;
    CREATE TRIGGER t AFTER UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.f()
  breaks: [UPDATE s.orders SET total = 1]
  unaffected: [SELECT id FROM s.orders, UPDATE s.users SET name = $1]
trigger whose table the role may write by default:
  schema: |
    CREATE ROLE s_app; GRANT USAGE ON SCHEMA s TO s_app; GRANT ALL ON s.orders TO s_app;
    ALTER DEFAULT PRIVILEGES IN SCHEMA s GRANT ALL ON TABLES TO s_app;
  role: s_app
  up: *logged
  unaffected: [UPDATE s.orders SET total = 1]
trigger that repeats a key:
  up: |
    CREATE TABLE s.audit (order_id int PRIMARY KEY);
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO s.audit VALUES (NEW.id); RETURN NEW; END $$;
    CREATE TRIGGER t AFTER INSERT OR UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.f()
  not_safe: [UPDATE s.orders SET total = 1]
  unaffected: ["INSERT INTO s.orders (total) VALUES (1)"]
trigger that narrows a value:
  up: |
    ALTER TABLE s.orders ADD cents int; ALTER TABLE s.users ADD wide bigint;
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.cents := NEW.total * 100; RETURN NEW; END $$;
    CREATE FUNCTION s.g() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.wide := NEW.id::bigint * 100; RETURN NEW; END $$;
    CREATE TRIGGER t BEFORE INSERT ON s.orders FOR EACH ROW EXECUTE FUNCTION s.f();
    CREATE TRIGGER t BEFORE INSERT ON s.users FOR EACH ROW EXECUTE FUNCTION s.g()
  not_safe: ["INSERT INTO s.orders (total) VALUES ($1)"]
  unaffected: ["INSERT INTO s.users (email) VALUES ($1)"]
statement of a later release:
  up: CREATE TABLE s.carts (id int); ALTER TABLE s.orders ADD n int
  unaffected: [SELECT later FROM s.carts, "SELECT n, later FROM s.orders"]
columns in another order:
  schema: |
    CREATE TABLE s.t (a int, b int, c int);
    CREATE TABLE s.archive (LIKE s.t);
    CREATE VIEW s.v AS SELECT a, b, c FROM s.t;
    CREATE FUNCTION s.by_name() RETURNS int LANGUAGE plpgsql AS $$
      DECLARE r s.v%ROWTYPE; q record;
      BEGIN SELECT * INTO r FROM s.v; SELECT * INTO q FROM s.v; RETURN r.a + q.b; END $$;
    CREATE FUNCTION s.to_variables() RETURNS int LANGUAGE plpgsql AS $$ DECLARE x int; y int;
      BEGIN SELECT * INTO x, y FROM s.v WHERE a = -1; RETURN x; END $$;
    CREATE FUNCTION s.to_row() RETURNS int LANGUAGE plpgsql AS $$ DECLARE r s.v%ROWTYPE;
      BEGIN SELECT a, b, c INTO r FROM s.t WHERE a = -1; RETURN r.a; END $$;
  up: BEGIN; DROP VIEW s.v; CREATE VIEW s.v AS SELECT b, c, a FROM s.t; COMMIT
  unaffected:
    - INSERT INTO s.v (a, b, c) VALUES ($1, $2, $3)
    - SELECT a, b FROM (SELECT * FROM s.v) x ORDER BY a, b
    - SELECT count(*) FROM (SELECT DISTINCT * FROM s.v) x
    - SELECT count(*) FROM (SELECT * FROM s.v UNION SELECT * FROM s.v) x
    - SELECT to_jsonb(v) FROM s.v
    - SELECT * FROM s.t
    - INSERT INTO s.v SELECT * FROM s.v
    - SELECT s.by_name()
  changes:
    - INSERT INTO s.v VALUES ($1, $1, $2)
    - INSERT INTO s.v VALUES ($1)
    - INSERT INTO s.archive SELECT * FROM s.v WHERE a = -1
    - INSERT INTO s.v SELECT * FROM s.archive WHERE a = -1
    - SELECT * FROM s.v WHERE a = -1
    - DELETE FROM s.v WHERE a = -1 RETURNING *
    - SELECT x FROM s.v v(x, y) WHERE y = -1
    - SELECT count(*) FROM (SELECT * FROM s.v UNION SELECT * FROM s.archive) x WHERE false
    - SELECT a FROM (SELECT * FROM s.v WHERE a = -1 ORDER BY 1 LIMIT 1) x
    - SELECT (ROW(a, b, c)::s.v).a FROM s.t WHERE a = -1
    - SELECT v::text FROM s.v WHERE a = -1
    - SELECT 1 WHERE (-1, -2, -3) IN (SELECT * FROM s.v)
    - COPY (SELECT * FROM s.v WHERE a = -1) TO STDOUT
  inside: {"function:s.to_variables": changes, "function:s.to_row": changes}
check that becomes a NOT NULL:
  up: |
    ALTER TABLE s.orders ADD n uuid;
    ALTER TABLE s.orders ALTER n SET DEFAULT gen_random_uuid();
    UPDATE s.orders SET n = DEFAULT WHERE n IS NULL;
    ALTER TABLE s.orders ADD CONSTRAINT c CHECK (n IS DISTINCT FROM NULL) NOT VALID;
    ALTER TABLE s.orders VALIDATE CONSTRAINT c;
    BEGIN; ALTER TABLE s.orders ALTER n SET NOT NULL; ALTER TABLE s.orders DROP CONSTRAINT c; COMMIT
  unaffected: ["INSERT INTO s.orders (total) VALUES ($1)", UPDATE s.orders SET total = $1]
check that comes before its column is filled:
  up: |
    ALTER TABLE s.orders ADD n uuid;
    ALTER TABLE s.orders ALTER n SET DEFAULT gen_random_uuid();
    ALTER TABLE s.orders ADD CONSTRAINT c CHECK (n IS DISTINCT FROM NULL) NOT VALID;
    UPDATE s.orders SET n = DEFAULT WHERE n IS NULL;
    ALTER TABLE s.orders VALIDATE CONSTRAINT c;
    BEGIN; ALTER TABLE s.orders ALTER n SET NOT NULL; ALTER TABLE s.orders DROP CONSTRAINT c; COMMIT
  unaffected: ["INSERT INTO s.orders (total) VALUES ($1)"]
  unknown: [UPDATE s.orders SET total = $1]
shadows with their twins:
  schema: |
    ALTER TABLE s.orders ADD CHECK (total % 2 = 0), ADD UNIQUE (user_id) DEFERRABLE;
    CREATE TABLE s.log (n int, at date);
    CREATE TABLE s.wide (n bigint, m int);
  up: |
    BEGIN;
    ALTER TABLE s.users ADD id2 bigint;
    ALTER TABLE s.orders ADD user2 bigint, ADD total2 bigint;
    ALTER TABLE s.log ADD n2 bigint;
    ALTER TABLE s.wide ADD n2 int;
    CREATE FUNCTION s.u() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN NEW.id2 := NEW.id; RETURN NEW; END $$;
    CREATE FUNCTION s.o() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN NEW.user2 := NEW.user_id; NEW.total2 := NEW.total; RETURN NEW; END $$;
    CREATE FUNCTION s.n() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN NEW.n2 := NEW.n; RETURN NEW; END $$;
    CREATE TRIGGER z BEFORE INSERT OR UPDATE ON s.users FOR EACH ROW EXECUTE FUNCTION s.u();
    CREATE TRIGGER z BEFORE INSERT OR UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.o();
    CREATE TRIGGER z BEFORE INSERT OR UPDATE ON s.log FOR EACH ROW EXECUTE FUNCTION s.n();
    CREATE TRIGGER z BEFORE INSERT OR UPDATE ON s.wide FOR EACH ROW EXECUTE FUNCTION s.n();
    UPDATE s.users SET id2 = id;
    ALTER TABLE s.users ADD CHECK (id2 IS NOT DISTINCT FROM id), ADD UNIQUE (id2),
      ADD CHECK (id2 IS NOT NULL);
    ALTER TABLE s.orders ADD CHECK (total2::text IS NOT DISTINCT FROM total::bigint::text) NOT VALID,
      ADD CHECK (total2 % 2 = 0) NOT VALID, ADD FOREIGN KEY (user2) REFERENCES s.users (id2) NOT VALID;
    ALTER TABLE s.wide ADD CHECK (n2 IS NOT DISTINCT FROM n::int) NOT VALID;
    COMMIT
  unaffected:
    - INSERT INTO s.users (email) VALUES ($1) RETURNING id
    - INSERT INTO s.users (id, email) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET email = $2
    - INSERT INTO s.orders (user_id, total) VALUES ($1, $2)
    - UPDATE s.orders SET total = $1 WHERE id = $2
    - DELETE FROM s.users WHERE id = $1
    - INSERT INTO s.wide (n) VALUES (7)
    - INSERT INTO s.wide (m) VALUES ($1)
  widens: [SELECT DISTINCT * FROM s.users, SELECT * FROM s.log]
  not_safe:
    - SELECT DISTINCT * FROM s.log
    - SELECT l::text FROM s.log l
    - INSERT INTO s.wide (n) VALUES ($1)
    - UPDATE s.wide SET m = $1
shadows whose restrictions are no twins:
  schema: |
    CREATE TABLE s.a (n int UNIQUE DEFERRABLE); CREATE TABLE s.b (n int CHECK (n > 0));
    CREATE TABLE s.c (n int); CREATE TABLE s.d (n int PRIMARY KEY);
    CREATE TABLE s.e (n int REFERENCES s.d); CREATE TABLE s.f (n int);
    CREATE FUNCTION s.later() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN NEW.n := least(NEW.n, 2000000000); RETURN NEW; END $$;
    CREATE TRIGGER zz BEFORE INSERT ON s.c FOR EACH ROW EXECUTE FUNCTION s.later();
  up: |
    CREATE FUNCTION s.n() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN NEW.n2 := NEW.n; RETURN NEW; END $$;
    DO $$ DECLARE t text; BEGIN FOREACH t IN ARRAY '{a,b,c,d,e,f}'::text[] LOOP
      EXECUTE format('ALTER TABLE s.%I ADD n2 bigint', t);
      EXECUTE format('CREATE TRIGGER z BEFORE INSERT OR UPDATE ON s.%I
        FOR EACH ROW EXECUTE FUNCTION s.n()', t);
    END LOOP;
    ALTER TABLE s.a ADD UNIQUE (n2);
    ALTER TABLE s.b ADD CHECK (n2 > 0 AND n2 <> 987654) NOT VALID;
    ALTER TABLE s.d ADD UNIQUE (n2);
    ALTER TABLE s.e ADD FOREIGN KEY (n2) REFERENCES s.d (n2) NOT VALID;
    ALTER TABLE s.f ADD CHECK (n2 IS NOT NULL) NOT VALID;
    ALTER TABLE s.c ADD CHECK (n2 IS NOT DISTINCT FROM n) NOT VALID;
    END $$
  unaffected: ["INSERT INTO s.d (n) VALUES ($1)"]
  not_safe:
    - UPDATE s.a SET n = n + 1
    - INSERT INTO s.b (n) VALUES ($1)
    - INSERT INTO s.c (n) VALUES ($1)
    - INSERT INTO s.e (n) VALUES ($1)
    - INSERT INTO s.f (n) VALUES ($1)
swap of a column:
  schema: |
    CREATE TABLE s.t (a int DEFAULT 1, b bigint, c int DEFAULT 1);
    CREATE TABLE s.archive (a bigint, b bigint, c bigint);
    CREATE TABLE s.u (n int, m int);
  up: |
    BEGIN;
    ALTER TABLE s.t ADD a2 bigint DEFAULT 1, ADD c2 bigint DEFAULT 2;
    UPDATE s.t SET a2 = a, c2 = c;
    ALTER TABLE s.t ADD CHECK (a2 IS NOT DISTINCT FROM a), ADD CHECK (c2 IS NOT DISTINCT FROM c);
    ALTER TABLE s.t DROP a, DROP c;
    ALTER TABLE s.t RENAME a2 TO a;
    ALTER TABLE s.t RENAME c2 TO c;
    COMMIT
  unaffected:
    - INSERT INTO s.t (b, c) VALUES ($1, 5)
    - UPDATE s.t SET b = $1 WHERE a = $2
    - SELECT b FROM (SELECT * FROM s.t) x JOIN s.u ON n = a
  changes:
    - SELECT a FROM s.t
    - INSERT INTO s.t VALUES (1, 1, 1)
    - INSERT INTO s.archive SELECT * FROM s.t WHERE b = -1
    - INSERT INTO s.t (a, b) VALUES (1, 1)
    - COPY s.t TO STDOUT
sequence that is made again:
  schema: |
    CREATE TABLE s.t (id int GENERATED BY DEFAULT AS IDENTITY, n int);
    CREATE TABLE s.u (LIKE s.t INCLUDING ALL);
  up: |
    DO $$ DECLARE at bigint; is_used boolean; BEGIN
      SELECT last_value, is_called INTO at, is_used FROM s.t_id_seq;
      ALTER TABLE s.t ALTER id DROP IDENTITY; ALTER TABLE s.t ALTER id ADD GENERATED BY DEFAULT AS IDENTITY;
      PERFORM setval('s.t_id_seq', at, is_used);
      ALTER TABLE s.u ALTER id DROP IDENTITY; ALTER TABLE s.u ALTER id ADD GENERATED BY DEFAULT AS IDENTITY;
      PERFORM setval('s.u_id_seq', 1, false);
    END $$
  unaffected: ["INSERT INTO s.t (n) VALUES ($1)"]
  not_safe: ["INSERT INTO s.u (n) VALUES ($1)"]
swap whose new sequence starts over:
  schema: CREATE TABLE s.t (n int, id serial);
  up: |
    BEGIN; ALTER TABLE s.t ADD big bigint; UPDATE s.t SET big = id;
    ALTER TABLE s.t ADD CHECK (big IS NOT DISTINCT FROM id);
    ALTER TABLE s.t DROP id; ALTER TABLE s.t RENAME big TO id;
    CREATE SEQUENCE s.t_id_seq OWNED BY s.t.id;
    ALTER TABLE s.t ALTER id SET DEFAULT nextval('s.t_id_seq'), ALTER id SET NOT NULL;
    SELECT setval('s.users_id_seq', coalesce(max(id), 1)) FROM s.users; COMMIT
  unknown: ["INSERT INTO s.t (n) VALUES ($1)"]
swap that forgets NOT NULL:
  schema: CREATE TABLE s.t (n int NOT NULL);
  up: |
    BEGIN; ALTER TABLE s.t ADD big bigint; UPDATE s.t SET big = n;
    ALTER TABLE s.t ADD CHECK (big IS NOT DISTINCT FROM n);
    ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME big TO n;
    ALTER TABLE s.orders ALTER note DROP NOT NULL; COMMIT
  inside: {"constraint:s.t.n_not_null": changes}
column that is there for a while:
  schema: CREATE TABLE s.archive (LIKE s.orders);
  up: |
    ALTER TABLE s.orders ADD spare int;
    ALTER TABLE s.orders DROP spare, ALTER total TYPE bigint
  unaffected: [SELECT count(*) FROM (SELECT * FROM s.orders) o]
  changes: [SELECT * FROM s.orders]
  breaks:
    - INSERT INTO s.archive SELECT * FROM s.orders
    - SELECT * FROM s.orders UNION SELECT * FROM s.archive
new table in a guarded block:
  up: |
    DO $$ BEGIN
      IF EXISTS (SELECT FROM pg_class WHERE relname = 'tags') THEN RETURN; END IF;
      CREATE TABLE s.tags (order_id int REFERENCES s.orders);
    END $$
  unaffected: [DELETE FROM s.orders WHERE id = $1]
foreign key that each partition holds:
  schema: &partitioned_child |
    CREATE TABLE s.p (id int PRIMARY KEY);
    CREATE TABLE s.c (p int CONSTRAINT fk REFERENCES s.p ON DELETE CASCADE) PARTITION BY LIST (p);
    CREATE TABLE s.c1 PARTITION OF s.c FOR VALUES IN (1);
    CREATE TABLE s.c2 PARTITION OF s.c DEFAULT;
  up: |
    BEGIN;
    ALTER TABLE s.c DROP CONSTRAINT fk;
    ALTER TABLE s.c1 ADD CONSTRAINT fk FOREIGN KEY (p) REFERENCES s.p ON DELETE CASCADE NOT VALID;
    ALTER TABLE s.c2 ADD CONSTRAINT fk FOREIGN KEY (p) REFERENCES s.p ON DELETE CASCADE NOT VALID;
    COMMIT;
  unaffected: [DELETE FROM s.p WHERE id = $1]
foreign key that one partition loses:
  schema: *partitioned_child
  up: |
    BEGIN;
    ALTER TABLE s.c DROP CONSTRAINT fk;
    ALTER TABLE s.c1 ADD CONSTRAINT fk FOREIGN KEY (p) REFERENCES s.p ON DELETE CASCADE NOT VALID;
    COMMIT;
  changes: [DELETE FROM s.p WHERE id = $1]
swap in a file of its own:
  schema: |
    CREATE TABLE s.t (id int PRIMARY KEY, n int, id2 bigint CHECK (id2 IS NOT DISTINCT FROM id));
    CREATE UNIQUE INDEX twin ON s.t (id2);
    CREATE TABLE s.u (t_id int REFERENCES s.t ON DELETE CASCADE, n int,
      t2 bigint CONSTRAINT twin REFERENCES s.t (id2) ON DELETE CASCADE,
      CHECK (t2 IS NOT DISTINCT FROM t_id));
    CREATE FUNCTION s.sync_t() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN NEW.id2 := NEW.id; RETURN NEW; END $$;
    CREATE FUNCTION s.sync_u() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN NEW.t2 := NEW.t_id; RETURN NEW; END $$;
    CREATE TRIGGER z BEFORE INSERT OR UPDATE ON s.t FOR EACH ROW EXECUTE FUNCTION s.sync_t();
    CREATE TRIGGER z BEFORE INSERT OR UPDATE ON s.u FOR EACH ROW EXECUTE FUNCTION s.sync_u();
  up: |
    BEGIN;
    DROP TRIGGER z ON s.t; DROP TRIGGER z ON s.u; DROP FUNCTION s.sync_t, s.sync_u;
    ALTER TABLE s.u DROP t_id; ALTER TABLE s.u RENAME t2 TO t_id;
    ALTER TABLE s.t DROP id; ALTER TABLE s.t RENAME id2 TO id;
    ALTER TABLE s.t ADD CONSTRAINT t_pkey PRIMARY KEY USING INDEX twin;
    ALTER TABLE s.u RENAME CONSTRAINT twin TO u_t_id_fkey;
    COMMIT
  unaffected:
    - INSERT INTO s.t (id, n) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = $2
    - INSERT INTO s.u (t_id, n) VALUES ($1, $2)
    - DELETE FROM s.t WHERE id = $1
    - SELECT u.n FROM s.t JOIN s.u ON t_id = id
  changes: [SELECT id FROM s.t, "INSERT INTO s.t VALUES (77, 78)"]
  breaks: [SELECT id2 FROM s.t]
swap that forgets an index:
  schema: |
    CREATE TABLE s.t (n int, m int, big bigint CHECK (big IS NOT DISTINCT FROM n));
    CREATE UNIQUE INDEX lost ON s.t (n, m);
    CREATE INDEX kept ON s.t (n); CREATE INDEX twin ON s.t (big);
  up: BEGIN; ALTER TABLE s.t DROP n; ALTER TABLE s.t RENAME big TO n; COMMIT
  unaffected: [SELECT m FROM s.t WHERE n = $1]
  inside: {"index:s.t.lost": changes}

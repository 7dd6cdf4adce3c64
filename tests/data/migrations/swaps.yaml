# Changes of type that get a swap. Each is held against the script as written, on the same rows.
#   meanwhile: writes that run after every step, and as often around the script as written
#   has, lacks: text of the safe form     notes: among what it gives up     refused: the code why not

serial key with children:
  schema: |
    CREATE TABLE orders (id serial PRIMARY KEY, total int NOT NULL, boss int REFERENCES orders);
    CREATE TABLE items (order_id int NOT NULL REFERENCES orders ON DELETE CASCADE, n int);
    CREATE TABLE notes (order_id int REFERENCES orders ON UPDATE CASCADE ON DELETE SET NULL);
    CREATE TABLE stays (order_id int REFERENCES orders ON UPDATE CASCADE);
    CREATE INDEX ON items (order_id);
    COMMENT ON CONSTRAINT items_order_id_fkey ON items IS 'it''s ours';
    INSERT INTO orders (total) SELECT generate_series(1, 300);
    INSERT INTO items SELECT id, 1 FROM orders WHERE id <= 100;
    INSERT INTO notes SELECT id FROM orders;
    INSERT INTO stays SELECT id FROM orders WHERE id > 100;
  up: |
    -- Running out.
    ALTER TABLE orders ALTER id TYPE bigint, ALTER boss TYPE bigint;
    ALTER TABLE items ALTER order_id TYPE bigint;
    ALTER TABLE notes ALTER order_id TYPE bigint;
    ALTER SEQUENCE orders_id_seq AS bigint;
  meanwhile: |
    INSERT INTO orders (total, boss) VALUES (0, 100);
    DELETE FROM orders WHERE id = (SELECT min(id) FROM orders WHERE id > 0);
    UPDATE orders SET id = -id WHERE id = (SELECT max(id) FROM orders WHERE total > 0);
  has: ["-- Running out.", "VALIDATE CONSTRAINT items_order_id_fkey_rehearsal_new"]
  lacks: [notes_order_id_fkey_rehearsal_new]

all that a column can have:
  schema: |
    CREATE SCHEMA "Shop";
    CREATE TABLE "Shop"."Or ders" (
      "Id" int GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5 CACHE 1) PRIMARY KEY WITH (fillfactor = 80),
      code varchar(20) NOT NULL DEFAULT 'x' CHECK (code <> ''), place int,
      UNIQUE (place, "Id") DEFERRABLE INITIALLY DEFERRED);
    SET search_path = "Shop";
    CREATE INDEX lowered ON "Or ders" (lower(code)) INCLUDE ("Id") WHERE "Id" > 0;
    ALTER TABLE "Or ders" ADD CONSTRAINT unchecked CHECK ("Id" > place) NOT VALID,
      ALTER code SET STATISTICS 500, ALTER code SET (n_distinct = -0.5),
      REPLICA IDENTITY USING INDEX "Or ders_pkey", CLUSTER ON "Or ders_pkey";
    CREATE STATISTICS both_ ON code, place FROM "Or ders";
    ALTER STATISTICS both_ SET STATISTICS 50;
    COMMENT ON STATISTICS both_ IS 's';
    COMMENT ON COLUMN "Or ders"."Id" IS 'the key';
    COMMENT ON INDEX lowered IS 'i';
    COMMENT ON CONSTRAINT "Or ders_pkey" ON "Or ders" IS 'k';
    COMMENT ON CONSTRAINT "Or ders_code_check" ON "Or ders" IS 'c';
    COMMENT ON SEQUENCE "Or ders_Id_seq" IS 'q';
    GRANT SELECT ("Id", code), UPDATE (code) ON "Or ders" TO pg_monitor WITH GRANT OPTION;
    GRANT SELECT (code) ON "Or ders" TO PUBLIC;
    GRANT USAGE ON "Or ders_Id_seq" TO pg_monitor;
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON SEQUENCES TO pg_read_all_stats;
    CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN NEW.code := NEW.code || '!'; RETURN NEW; END $$;
    CREATE TRIGGER "über" BEFORE INSERT OR UPDATE ON "Or ders" FOR EACH ROW EXECUTE FUNCTION shout();
    INSERT INTO "Or ders" (place) SELECT generate_series(1, 50);
  up: |
    ALTER TABLE "Shop"."Or ders" ALTER "Id" TYPE bigint, ALTER code TYPE varchar(10) COLLATE "C";
  meanwhile: INSERT INTO "Shop"."Or ders" (place) VALUES (1);
  notes: [swap_cannot_defer, swap_refuses_earlier]

partitions:
  schema: |
    CREATE TABLE kinds (id int PRIMARY KEY);
    CREATE TABLE events (id serial, day int, kind int REFERENCES kinds CHECK (kind > 0),
      PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
    CREATE TABLE late PARTITION OF events FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (day);
    CREATE TABLE latest (kind int CONSTRAINT events_kind_check CHECK (kind > 0), day int NOT NULL, id int NOT NULL);
    ALTER TABLE late ATTACH PARTITION latest DEFAULT;
    CREATE INDEX ON events (kind);
    CREATE INDEX own ON early (id) WHERE day = 1;
    CREATE TABLE marks (event int, day int, FOREIGN KEY (event, day) REFERENCES events ON DELETE CASCADE)
      PARTITION BY LIST (day);
    CREATE TABLE all_marks PARTITION OF marks DEFAULT;
    INSERT INTO kinds VALUES (1);
    INSERT INTO events (day, kind) SELECT n % 30, 1 FROM generate_series(1, 90) n;
    INSERT INTO marks SELECT id, day FROM events;
  up: |
    BEGIN;
    ALTER TABLE events ALTER id TYPE bigint, ALTER kind TYPE bigint;
    ALTER TABLE marks ALTER event TYPE bigint;
    COMMIT;
  meanwhile: |
    INSERT INTO events (day, kind) VALUES (20, 1);
    DELETE FROM events WHERE id = (SELECT min(id) FROM events);

prisma:
  schema: |
    CREATE TABLE "User" (id text, CONSTRAINT "User_pkey" PRIMARY KEY (id));
    CREATE TABLE "Post" (author text NOT NULL, CONSTRAINT "Post_author_fkey" FOREIGN KEY (author)
      REFERENCES "User" ON DELETE RESTRICT ON UPDATE CASCADE);
    INSERT INTO "User" SELECT md5(n::text) FROM generate_series(1, 20) n;
    INSERT INTO "Post" SELECT id FROM "User";
  up: |
    -- DropForeignKey
    ALTER TABLE "Post" DROP CONSTRAINT "Post_author_fkey";
    -- AlterTable
    ALTER TABLE "Post" ALTER COLUMN "author" SET DATA TYPE uuid USING author::uuid;
    -- AlterTable
    ALTER TABLE "User" DROP CONSTRAINT "User_pkey",
    ALTER COLUMN "id" SET DATA TYPE uuid USING id::uuid,
    ADD CONSTRAINT "User_pkey" PRIMARY KEY ("id");
    -- AddForeignKey
    ALTER TABLE "Post" ADD CONSTRAINT "Post_author_fkey" FOREIGN KEY ("author") REFERENCES "User"("id") ON DELETE RESTRICT ON UPDATE CASCADE;
  has: ["-- DropForeignKey", "-- AddForeignKey", "would break Post_author_fkey"]

django:
  schema: |
    CREATE TABLE a (id serial PRIMARY KEY);
    CREATE TABLE b (a_id int CONSTRAINT b_fk REFERENCES a DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO a SELECT generate_series(1, 9);
    INSERT INTO b SELECT id FROM a;
  up: |
    BEGIN;
    SET CONSTRAINTS "b_fk" IMMEDIATE; ALTER TABLE "b" DROP CONSTRAINT "b_fk";
    ALTER TABLE "a" ALTER COLUMN "id" TYPE bigint USING "id"::bigint;
    ALTER SEQUENCE IF EXISTS "a_id_seq" AS bigint;
    ALTER TABLE "b" ALTER COLUMN "a_id" TYPE bigint USING "a_id"::bigint, ALTER a_id SET NOT NULL;
    ALTER TABLE "b" ADD CONSTRAINT "b_fk" FOREIGN KEY ("a_id") REFERENCES "a" ("id") DEFERRABLE INITIALLY DEFERRED;
    COMMIT;
  has: [RENAME CONSTRAINT b_fk_rehearsal_new TO b_fk]
  lacks: [does not convert]

enum that gets the old name last:
  schema: &enum |
    CREATE TYPE state AS ENUM ('new', 'gone', 'done');
    CREATE TABLE jobs (id int PRIMARY KEY, state state NOT NULL DEFAULT 'new');
    CREATE INDEX fresh ON jobs (id) WHERE state = 'new';
    INSERT INTO jobs VALUES (1, 'new'), (2, 'done');
  up: |
    BEGIN;
    CREATE TYPE state_new AS ENUM ('new', 'done');
    DROP INDEX fresh;
    ALTER TABLE jobs ALTER state DROP DEFAULT;
    ALTER TABLE jobs ALTER state TYPE state_new USING (state::text::state_new);
    ALTER TYPE state RENAME TO state_old;
    ALTER TYPE state_new RENAME TO state;
    DROP TYPE state_old;
    ALTER TABLE jobs ALTER state SET DEFAULT 'new';
    CREATE INDEX fresh ON jobs (id) WHERE state = 'new';
    COMMIT;
  meanwhile: &casting |
    INSERT INTO jobs SELECT max(id) + 1, 'done'::state FROM jobs;
    INSERT INTO jobs SELECT max(id) + 1 FROM jobs;

enum that gets the old name first:
  schema: *enum
  up: |
    UPDATE jobs SET state = 'done' WHERE state = 'gone';
    ALTER TYPE state RENAME TO state_old;
    CREATE TYPE state AS ENUM ('new', 'done');
    DROP INDEX fresh;
    ALTER TABLE jobs ALTER state DROP DEFAULT, ALTER state TYPE state USING state::text::state,
      ALTER state SET DEFAULT 'new';
    DROP TYPE state_old;
  meanwhile: *casting

view, trigger and policy made again:
  schema: |
    CREATE TABLE prices (id int PRIMARY KEY, amount int, scale int, doc text);
    CREATE VIEW shown AS SELECT * FROM prices;
    CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER watch BEFORE UPDATE OF amount ON prices FOR EACH ROW EXECUTE FUNCTION nothing();
    CREATE POLICY cheap ON prices USING (amount < 10);
    INSERT INTO prices VALUES (1, 150, 100, '{"a":  1}'), (2, NULL, 1, NULL);
  up: |
    DROP VIEW shown;  -- in the way
    DROP TRIGGER watch ON prices;
    DROP POLICY cheap ON prices;
    ALTER TABLE prices ALTER amount TYPE numeric(10, 2) USING prices.amount::numeric / scale,
      ALTER scale TYPE bigint USING amount, ALTER doc TYPE json USING doc::json;
    CREATE VIEW shown WITH (security_barrier) AS SELECT * FROM prices WITH LOCAL CHECK OPTION;
    GRANT SELECT ON shown TO PUBLIC;
    create trigger watch BEFORE UPDATE OF amount ON prices FOR EACH ROW EXECUTE FUNCTION nothing();
    CREATE POLICY cheap ON prices USING (amount < 10);
  meanwhile: SELECT FROM shown;
  has: ["DROP VIEW shown; -- in the way", create trigger watch]

one column twice, and a small table:
  schema: &plain |
    CREATE TABLE t (id int PRIMARY KEY, n int, at timestamp, r int4range, EXCLUDE USING gist (r WITH &&));
    CREATE TABLE tiny (id int);
    INSERT INTO t VALUES (1, 2, '2020-01-01');
  small: [public.tiny]
  up: |
    BEGIN;
    ALTER TABLE t ALTER n TYPE bigint;
    ALTER TABLE tiny ALTER id TYPE bigint;
    ALTER TABLE t RENAME n TO m;
    ALTER TABLE t ALTER m TYPE text, ALTER at TYPE timestamptz USING at AT TIME ZONE 'UTC';
    COMMIT;
  has: [ALTER TABLE tiny ALTER id TYPE bigint]

longer varchar with a check:
  schema: &checked |
    CREATE TABLE t (id int, code varchar(5) CHECK (code IN ('a', 'b')), name varchar(5), CHECK (name <> code));
    CREATE INDEX ON t (code);
    COMMENT ON CONSTRAINT t_code_check ON t IS 'known';
    INSERT INTO t VALUES (1, 'a', 'n');
  up: ALTER TABLE t ALTER code TYPE varchar(50), ALTER name TYPE text
  lacks: [rehearsal_new]
  notes: []

longer varchar beside a swap, and a row type:
  schema: *checked
  up: |
    BEGIN;
    CREATE TYPE pair AS (a int, b int);
    ALTER TABLE t ALTER code TYPE varchar(50);
    ALTER TABLE t ALTER id TYPE pair USING (id, NULL::int)::pair;
    CREATE UNIQUE INDEX ON t (id);
    ALTER TABLE t ADD extra int, ADD CHECK (extra > 0);
    CREATE INDEX ON t (extra);
    COMMIT;

code for the new values waits for the swap:
  schema: |
    CREATE TABLE t (price int DEFAULT 1);
    CREATE FUNCTION dollars() RETURNS numeric LANGUAGE sql AS 'SELECT avg(price) FROM t';
    CREATE TABLE seen (n int);
    INSERT INTO t VALUES (1);
  up: |
    BEGIN;
    CREATE OR REPLACE FUNCTION dollars() RETURNS numeric LANGUAGE sql AS 'SELECT avg(price) / 100 FROM t';
    CREATE OR REPLACE FUNCTION cents(int) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 100::bigint';
    ALTER TABLE t ALTER price SET DEFAULT 100;
    ALTER TABLE t ALTER price TYPE bigint USING cents(price);
    COMMIT;
  meanwhile: INSERT INTO t DEFAULT VALUES; INSERT INTO seen SELECT dollars();

time zone:
  schema: |
    CREATE TABLE t (id int, at timestamp NOT NULL, ats timestamp[], said text);
    CREATE INDEX ON t (at);
    INSERT INTO t VALUES (1, '2020-03-29 02:30', '{2020-07-01,NULL}', '2020-01-01');
  up: |
    SET TimeZone = 'Europe/Berlin';
    ALTER TABLE t ALTER at TYPE timestamptz(3), ALTER ats TYPE timestamptz[],
      ALTER said TYPE timestamptz USING said::timestamptz + id * interval '1 day';
  notes: [swap_keeps_time_zone]
serial that becomes an identity:
  schema: CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES;
  up: |
    BEGIN;
    ALTER TABLE t ALTER id DROP DEFAULT;
    DROP SEQUENCE t_id_seq;
    ALTER TABLE t ALTER id TYPE bigint;
    ALTER TABLE t ALTER id ADD GENERATED BY DEFAULT AS IDENTITY;
    COMMIT;
clock:
  {schema: *plain, up: ALTER TABLE t ALTER at TYPE interval USING now() - at, refused: swap_conversion_varies}
volatile:
  {schema: *plain, up: ALTER TABLE t ALTER n TYPE float USING random(), refused: swap_conversion_varies}
generated:
  schema: CREATE TABLE t (n int, twice int GENERATED ALWAYS AS (n * 2) STORED)
  up: ALTER TABLE t ALTER twice TYPE bigint
  refused: swap_of_generated
exclusion:
  {schema: *plain, up: "ALTER TABLE t ALTER r TYPE int8range USING r::text::int8range", refused: no_form_for_exclusion}
domain:
  schema: *plain
  up: CREATE DOMAIN positive AS int CHECK (VALUE > 0); ALTER TABLE t ALTER n TYPE positive
  refused: swap_to_domain
inheritance:
  schema: *plain
  up: CREATE TABLE heir () INHERITS (t); ALTER TABLE t ALTER n TYPE bigint
  refused: swap_of_inherited
write that counts on the change:
  schema: *plain
  up: BEGIN; UPDATE t SET n = n * 100; ALTER TABLE t ALTER n TYPE bigint; COMMIT
  refused: swap_after_write
key that would be missing:
  schema: *plain
  up: |
    BEGIN;
    ALTER TABLE t DROP CONSTRAINT t_pkey, ALTER id TYPE bigint;
    UPDATE t SET id = id + 1;
    ALTER TABLE t ADD CONSTRAINT t_pkey PRIMARY KEY (id);
    COMMIT;
  refused: swap_leaves_gap

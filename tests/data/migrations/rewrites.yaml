# The safe form of each kind of statement. Every case starts from base.sql, and stalls as written.
#
#   steps     the kind of each step: T a transaction, A a statement alone, B batches, V verbatim
#   has       texts that the safe form has, in this order
#   gives_up  codes that it has to state. `gives_up_resuming` is wrong unless it is listed
#   why_not   the code of the reason why there is none

index:
  up: CREATE INDEX ON s.orders (total DESC) WHERE note IS NULL
  steps: A
  has: [CONCURRENTLY IF NOT EXISTS orders_total_idx ON s.orders (total DESC) WHERE note IS NULL]
index with an awkward name:
  schema: CREATE TABLE s."Odd ""$rehearsal$ 'name" (n int);
  up: |
    create unique index "by n;%" on s."Odd ""$rehearsal$ 'name" using btree (n)
  steps: A
indexes wait for the rest of their transaction:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD a int;
    CREATE INDEX ON s.orders (a);
    ALTER TABLE s.users ADD b int;
    CREATE INDEX ON s.users (b);
    COMMIT;
  steps: TAA
index that a later statement names:
  up: |
    BEGIN;
    CREATE INDEX by_total ON s.orders (total);
    COMMENT ON INDEX s.by_total IS 'For the report';
    COMMIT;
  steps: AT
index on a column that is renamed afterwards:
  up: |
    BEGIN;
    CREATE INDEX by_total ON s.orders (total);
    ALTER TABLE s.orders RENAME total TO amount;
    COMMIT;
  steps: AT
index replaced by another:
  schema: &indexed CREATE INDEX by_total ON s.orders (total);
  up: BEGIN; DROP INDEX s.by_total; CREATE INDEX by_both ON s.orders (total, code); COMMIT
  steps: AA
  has: [CREATE INDEX CONCURRENTLY, DROP INDEX CONCURRENTLY IF EXISTS s.by_total]
index replaced under its own name:
  schema: *indexed
  up: BEGIN; DROP INDEX s.by_total; CREATE INDEX by_total ON s.orders (total, code); COMMIT
  steps: AT
  has: [EXISTS by_total_rehearsal_new, DROP INDEX s.by_total;, RENAME TO by_total]
unique index is there before the old one goes:
  schema: CREATE UNIQUE INDEX by_code ON s.orders (code);
  up: |
    BEGIN; DROP INDEX s.by_code; CREATE UNIQUE INDEX by_both ON s.orders (user_id, code); COMMIT
  steps: AT
  has: [CREATE UNIQUE INDEX CONCURRENTLY, DROP INDEX s.by_code;]
unique index comes after the clean-up:
  up: |
    BEGIN;
    DELETE FROM s.orders a USING s.orders b WHERE a.code = b.code AND a.id > b.id;
    CREATE UNIQUE INDEX ON s.orders (code);
    COMMIT;
  steps: TA
  gives_up: [keeps_rows_locked, gives_up_resuming]
partitioned index:
  schema: &events |
    CREATE TABLE s.events (at date NOT NULL, n int) PARTITION BY RANGE (at);
    CREATE TABLE s.events_1 PARTITION OF s.events FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
    CREATE TABLE s.events_2 PARTITION OF s.events FOR VALUES FROM ('2021-01-01') TO ('2022-01-01')
        PARTITION BY HASH (at);
    CREATE TABLE s.events_2_a PARTITION OF s.events_2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
  up: CREATE INDEX by_n ON s.events (n)
  steps: AAT
reindex:
  schema: *indexed
  up: REINDEX INDEX s.by_total
  steps: A
  has: [REINDEX INDEX CONCURRENTLY s.by_total]
reindex of a table:
  up: BEGIN; REINDEX (VERBOSE) TABLE s.orders; COMMIT
  steps: A
reindex of a schema:
  up: REINDEX SCHEMA s
  steps: A

unique key:
  up: ALTER TABLE s.orders ADD UNIQUE (code) INCLUDE (note) DEFERRABLE INITIALLY DEFERRED
  steps: AT
  has: [UNIQUE USING INDEX orders_code_note_key DEFERRABLE INITIALLY DEFERRED]
  gives_up: [gives_up_clean_failure]
primary key on columns that allow NULL:
  schema: CREATE TABLE s.pairs (a int, b int NOT NULL);
  up: ALTER TABLE s.pairs ADD PRIMARY KEY (a, b)
  steps: TTTAT
primary key replaced:
  schema: CREATE TABLE s.pairs (a int PRIMARY KEY, b int NOT NULL);
  up: ALTER TABLE s.pairs DROP CONSTRAINT pairs_pkey, ADD PRIMARY KEY (a, b)
  steps: AT
primary key that gains a new column:
  schema: CREATE TABLE s.pairs (a int PRIMARY KEY);
  up: |
    BEGIN;
    ALTER TABLE s.pairs ADD b int NOT NULL DEFAULT 0;
    ALTER TABLE s.pairs DROP CONSTRAINT pairs_pkey;
    ALTER TABLE s.pairs ADD CONSTRAINT pairs_pkey PRIMARY KEY (a, b);
    COMMIT;
  steps: TAT
  has: [ADD b, CONCURRENTLY, DROP CONSTRAINT pairs_pkey]
primary key that gains a new column in the same statement:
  schema: CREATE TABLE s.pairs (a int PRIMARY KEY);
  up: |
    ALTER TABLE s.pairs DROP CONSTRAINT pairs_pkey, ADD b int NOT NULL DEFAULT 0,
        ADD CONSTRAINT pairs_pkey PRIMARY KEY (a, b)
  steps: TAT
primary key from an index on a column that allows NULL:
  schema: CREATE TABLE s.pairs (a int); CREATE UNIQUE INDEX by_a ON s.pairs (a);
  up: ALTER TABLE s.pairs ADD PRIMARY KEY USING INDEX by_a
  steps: TTT
partitioned key:
  schema: *events
  up: ALTER TABLE s.events ADD UNIQUE (at, n)
  steps: AAT
key and then a foreign key to it:
  up: |
    BEGIN;
    ALTER TABLE s.users ADD UNIQUE (email);
    ALTER TABLE s.orders ADD FOREIGN KEY (note) REFERENCES s.users (email);
    COMMIT;
  steps: ATT

check:
  up: ALTER TABLE s.users ADD CHECK (name IN ('a', 'b'))
  steps: TT
  has: ["users_name_check CHECK (name IN ('a', 'b')) NOT VALID", VALIDATE CONSTRAINT users_name_check]
check on a partitioned table:
  schema: *events
  up: ALTER TABLE s.events ADD CONSTRAINT positive CHECK (n > 0)
  steps: TT
foreign key replaced in one transaction:
  up: |
    ALTER TABLE s.orders DROP CONSTRAINT orders_user_id_fkey,
        ADD FOREIGN KEY (user_id) REFERENCES s.users ON DELETE CASCADE
  steps: TT
foreign key of a partitioned table:
  schema: *events
  up: ALTER TABLE s.events ADD FOREIGN KEY (n) REFERENCES s.users
  steps: TTTTT
validation under the lock of its constraint:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD CONSTRAINT filled CHECK (code IS NOT NULL) NOT VALID;
    ALTER TABLE s.orders VALIDATE CONSTRAINT filled;
    ALTER TABLE s.orders ALTER code SET NOT NULL;
    ALTER TABLE s.orders DROP CONSTRAINT filled;
    COMMIT;
  steps: TTT
constraint in a block:
  up: |
    DO $$ BEGIN
     ALTER TABLE s.orders ADD CONSTRAINT fk FOREIGN KEY (total) REFERENCES s.users (id);
    EXCEPTION WHEN duplicate_object THEN null;
    END $$;
  steps: TT
index in a block:
  up: |
    DO $$ BEGIN
      IF to_regclass('s.by_total') IS NULL THEN CREATE INDEX by_total ON s.orders (total); END IF;
    END $$;
  steps: AT
index in a block that does not look for it:
  up: DO $$ BEGIN CREATE INDEX by_total ON s.orders (total); END $$
  why_not: no_form_known
exclusion constraint:
  up: ALTER TABLE s.orders ADD EXCLUDE (code WITH =)
  why_not: no_form_for_exclusion

not null:
  up: ALTER TABLE s.orders ALTER code SET NOT NULL
  steps: TTT
not null with its default:
  up: ALTER TABLE s.orders ALTER code SET NOT NULL, ALTER code SET DEFAULT ''
  steps: TTT
  has: [SET DEFAULT, NOT VALID]
not null on a partitioned table:
  schema: *events
  up: ALTER TABLE s.events ALTER n SET NOT NULL
  steps: TTT

volatile default:
  up: ALTER TABLE s.orders ADD token uuid NOT NULL DEFAULT gen_random_uuid() UNIQUE
  steps: TBTTTAT
volatile default fires no trigger:
  schema: &touching |
    CREATE FUNCTION s.touch() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.total := NEW.total + 1; RETURN NEW; END';
    CREATE TRIGGER touch BEFORE UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.touch();
  up: ALTER TABLE s.orders ADD luck float DEFAULT random()
  steps: TB
volatile default on a partitioned table:
  schema: *events
  up: ALTER TABLE s.events ADD luck float DEFAULT random()
  steps: TBB
new column with constraints:
  up: |
    ALTER TABLE s.orders ADD COLUMN IF NOT EXISTS seller int DEFAULT NULL CHECK (seller > 0)
        CONSTRAINT sold_by REFERENCES s.users ON DELETE SET NULL DEFERRABLE
  steps: TTT
serial:
  up: ALTER TABLE s.orders ADD n bigserial
  steps: TBTTT
identity as the new primary key:
  schema: CREATE TABLE s.log (line text);
  up: ALTER TABLE s.log ADD id bigint GENERATED ALWAYS AS IDENTITY (START 100) PRIMARY KEY
  steps: TBTTTAT
generated column:
  up: ALTER TABLE s.orders ADD twice int GENERATED ALWAYS AS (total * 2) STORED
  why_not: no_form_for_generated
required column without a default:
  up: ALTER TABLE s.orders ADD n int NOT NULL
  why_not: no_form_for_new_column

backfill:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD email text;
    UPDATE s.orders o SET email = u.email FROM s.users u WHERE u.id = o.user_id OR o.total < 0 AND false;
    COMMIT;
  steps: TB
  gives_up: [gives_up_one_snapshot]
backfill between a new column and its default and NOT NULL:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD kind text;
    UPDATE s.orders SET kind = 'old';
    ALTER TABLE s.orders ALTER kind SET NOT NULL, ALTER kind SET DEFAULT 'new';
    COMMIT;
  steps: TBTBTT
  has: [SET DEFAULT, "kind = 'old'", NOT VALID, orders.kind IS NULL, VALIDATE]
backfill by a key of two columns:
  schema: CREATE TABLE s.pairs (a int, b text, PRIMARY KEY (b, a));
  up: BEGIN; ALTER TABLE s.pairs ADD c int; UPDATE s.pairs SET c = a; COMMIT
  steps: TB
backfill and the trigger that keeps it right:
  up: |
    BEGIN;
    ALTER TABLE s.users ADD folded text;
    UPDATE s.users SET folded = lower(email);
    CREATE FUNCTION s.fold() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.folded := lower(NEW.email); RETURN NEW; END';
    CREATE TRIGGER fold BEFORE INSERT OR UPDATE ON s.users FOR EACH ROW EXECUTE FUNCTION s.fold();
    COMMIT;
  steps: TB
backfill that a later trigger would change:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD n int;
    UPDATE s.orders SET n = 1;
    CREATE FUNCTION s.touch() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.total := NEW.total + 1; RETURN NEW; END';
    CREATE TRIGGER touch BEFORE UPDATE ON s.orders FOR EACH ROW EXECUTE FUNCTION s.touch();
    COMMIT;
  why_not: rewrite_leaves_other_rows
update that must not run twice:
  up: BEGIN; ALTER TABLE s.orders ADD n int; UPDATE s.orders SET total = total * 100; COMMIT
  steps: TT
  gives_up: [keeps_rows_locked, gives_up_resuming]
copy into a new table:
  up: |
    BEGIN;
    CREATE TABLE s.profiles (user_id int REFERENCES s.users);
    INSERT INTO s.profiles SELECT id FROM s.users;
    COMMIT;
  steps: TT
  gives_up: [gives_up_resuming]
copy whose source is dropped:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD memo text;
    UPDATE s.orders SET memo = note;
    ALTER TABLE s.orders DROP note;
    COMMIT;
  why_not: split_would_lose_writes
copy whose source is dropped by a later transaction:
  up: |
    BEGIN; ALTER TABLE s.orders ADD memo text; UPDATE s.orders SET memo = note; COMMIT;
    ALTER TABLE s.orders DROP note;
  why_not: split_would_lose_writes
backfill before the drop of a column that it does not read:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD memo text;
    UPDATE s.orders SET memo = note;
    ALTER TABLE s.orders DROP code;
    COMMIT;
  steps: TBT
sequence that is set after it comes into use:
  schema: CREATE TABLE s.log (n int NOT NULL);
  up: |
    BEGIN;
    ALTER TABLE s.log ALTER n ADD GENERATED BY DEFAULT AS IDENTITY;
    SELECT setval('s.log_n_seq', coalesce(max(n), 1)) FROM s.log;
    COMMIT;
  why_not: split_would_lose_writes
check and then the NOT NULL that it spares a scan:
  up: |
    BEGIN;
    ALTER TABLE s.orders ADD CHECK (code IS NOT NULL);
    ALTER TABLE s.orders ALTER code SET NOT NULL;
    COMMIT;
  steps: TTT
copy that a trigger carries on:
  schema: CREATE TABLE s.seen (id int);
  up: |
    BEGIN;
    CREATE FUNCTION s.see() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO s.seen VALUES (NEW.id); RETURN NEW; END';
    CREATE TRIGGER see AFTER INSERT ON s.orders FOR EACH ROW EXECUTE FUNCTION s.see();
    INSERT INTO s.seen SELECT id FROM s.orders;
    COMMIT;
  why_not: split_would_lose_writes
backfill while a trigger is switched off:
  schema: *touching
  up: |
    BEGIN;
    ALTER TABLE s.orders DISABLE TRIGGER touch;
    UPDATE s.orders SET code = 'x' WHERE code IS NULL;
    ALTER TABLE s.orders ENABLE TRIGGER touch;
    COMMIT;
  why_not: split_leaves_a_gap
copy before the new table has its row security:
  up: |
    BEGIN;
    CREATE TABLE s.secrets (user_id int REFERENCES s.users, email text);
    INSERT INTO s.secrets SELECT id, email FROM s.users;
    ALTER TABLE s.secrets ENABLE ROW LEVEL SECURITY;
    COMMIT;
  why_not: split_leaves_a_gap
backfill while a view is away:
  schema: CREATE VIEW s.notes AS SELECT note FROM s.orders;
  up: |
    BEGIN;
    DROP VIEW s.notes;
    ALTER TABLE s.orders ADD memo text;
    UPDATE s.orders SET memo = note;
    CREATE VIEW s.notes AS SELECT memo AS note FROM s.orders;
    COMMIT;
  why_not: split_leaves_a_gap
update under a lock that was asked for:
  up: BEGIN; LOCK s.orders; UPDATE s.orders SET code = 'x'; COMMIT
  why_not: split_would_lose_writes

attach:
  schema: |
    CREATE TABLE s.events (at date NOT NULL, n int REFERENCES s.users, PRIMARY KEY (at))
        PARTITION BY RANGE (at);
    CREATE INDEX ON s.events (n);
    CREATE TABLE s.events_rest PARTITION OF s.events DEFAULT;
    CREATE TABLE s.events_1 (at date NOT NULL, n int);
  up: ALTER TABLE s.events ATTACH PARTITION s.events_1 FOR VALUES FROM ('2020-01-01') TO ('2021-01-01')
  steps: AATTTTTTT
new partition beside a default one:
  schema: |
    CREATE TABLE s.events (kind text) PARTITION BY LIST (kind);
    CREATE TABLE s.events_rest PARTITION OF s.events DEFAULT;
  up: CREATE TABLE IF NOT EXISTS s.events_a PARTITION OF s.events FOR VALUES IN ('a')
  steps: TTT
  gives_up: [gives_up_writes_at_bounds]
rewrite of the whole table:
  up: ALTER TABLE s.orders SET UNLOGGED
  why_not: no_form_known
vacuum full:
  up: VACUUM FULL s.orders
  why_not: no_form_known

statements keep their text and their comments:
  up: |
    -- Gift wrapping.
    BEGIN;
    /* one row
       for each kind */
    create   table s.wraps (
        name text -- as shown
    );
    INSERT INTO s.wraps VALUES ('red') RETURNING name;  -- the first
    -- For the report.
    CREATE INDEX by_total ON s.orders (total);
    COMMIT;
    -- The end.
  steps: TA
  has:
    - "-- Gift wrapping.\n/* one row\n   for each kind */\ncreate   table s.wraps (\n    name text -- as shown\n);"
    - INSERT INTO s.wraps VALUES ('red') RETURNING name
    - "-- the first"
    - "-- For the report.\nCREATE INDEX CONCURRENTLY"
    - "-- The end."
settings hold in each step:
  up: |
    BEGIN;
    SET LOCAL search_path = s;
    SET LOCAL statement_timeout = '5s';
    ALTER TABLE orders ADD n int;
    CREATE INDEX ON orders (n);
    COMMIT;
  steps: TA
  has: [SET search_path = s, "= '5s'", SET statement_timeout = 0, RESET search_path]
the version is recorded last:
  up: |
    BEGIN;
    CREATE INDEX ON s.orders (total);
    UPDATE alembic_version SET version_num='b' WHERE alembic_version.version_num = 'a';
    COMMIT;
  steps: AV

transaction that reads before it locks stays as it is:
  up: |
    BEGIN; UPDATE s.users SET name = ''; ALTER TABLE s.users ADD n int; COMMIT;
    CREATE INDEX ON s.orders (total);
  steps: TA
  has: [BEGIN;, UPDATE s.users, ADD n int, COMMIT;]
  gives_up: [gives_up_resuming]
key and NOT NULL in a block:
  up: |
    -- once only
    DO $$ BEGIN IF to_regclass('s.one_code') IS NULL THEN
      ALTER TABLE s.orders ADD CONSTRAINT one_code UNIQUE (code);
      ALTER TABLE s.orders ALTER code SET NOT NULL;
    END IF; END $$;
  steps: ATTT
  has: [once only, CONCURRENTLY, USING INDEX, SET NOT NULL]
key in a block that lets duplicates pass:
  up: DO $$ BEGIN ALTER TABLE s.orders ADD UNIQUE (code); EXCEPTION WHEN others THEN END $$
  why_not: no_form_known
key in a block that asks the rows:
  up: |
    DO $$ BEGIN IF NOT EXISTS (SELECT FROM s.users WHERE id = 1) THEN
      ALTER TABLE s.orders ADD UNIQUE (code);
    END IF; END $$;
  why_not: no_form_known
primary key that stays until a new serial takes over:
  up: ALTER TABLE s.orders DROP CONSTRAINT orders_pkey, ADD n serial, ADD PRIMARY KEY (n)
  steps: TBTTTAT
new partition beside others and a default one, two levels down:
  schema: |
    CREATE TABLE s.m (region text, n int) PARTITION BY LIST (region);
    CREATE TABLE s.eu PARTITION OF s.m FOR VALUES IN ('eu') PARTITION BY RANGE (n);
    CREATE TABLE s.eu_1 PARTITION OF s.eu FOR VALUES FROM (1) TO (2);
    CREATE TABLE s.eu_rest PARTITION OF s.eu DEFAULT;
  up: CREATE TABLE s.eu_3 PARTITION OF s.eu FOR VALUES FROM (3) TO (4)
  steps: TTT
foreign key of a new table that was filled from an old one:
  up: |
    BEGIN;
    CREATE TABLE s.profiles (user_id int);
    INSERT INTO s.profiles SELECT id FROM s.users;
    ALTER TABLE s.profiles ADD FOREIGN KEY (user_id) REFERENCES s.users;
    COMMIT;
  steps: TTTT
  gives_up: [gives_up_resuming]
refresh under the lock of another statement:
  schema: CREATE MATERIALIZED VIEW s.sums AS SELECT sum(total) FROM s.orders;
  up: BEGIN; ALTER TABLE s.orders ADD n int; REFRESH MATERIALIZED VIEW s.sums; COMMIT
  steps: TT
volatile default that is NULL:
  schema: CREATE FUNCTION s.who() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
  up: ALTER TABLE s.orders ADD who int DEFAULT s.who()
  steps: TB
  gives_up: [repeats_backfill]
volatile default that is sometimes NULL:
  up: ALTER TABLE s.orders ADD half float DEFAULT nullif(round(random()), 0)
  why_not: default_is_sometimes_null
fill under forced row security and a check that is not valid:
  schema: |
    ALTER TABLE s.users ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    ALTER TABLE s.users ADD CHECK (id > 0) NOT VALID;
  up: ALTER TABLE s.users ADD luck float DEFAULT random()
  steps: TTB
  has: [row_security = off, ADD luck]
  gives_up: [fill_needs_all_rows, fill_meets_unchecked_rows]

-- Raises an error unless migration.sql is in place as it was proven. It only reads.
BEGIN READ ONLY;
SET LOCAL lock_timeout = '2s';
SET LOCAL statement_timeout = '60s';

DO $rehearsal$
#variable_conflict use_column
DECLARE
    compat oid := to_regclass('"shop"."orders_compat"');
    original oid := to_regclass('"shop"."orders"');
BEGIN
    IF compat IS NULL THEN
        RAISE EXCEPTION USING MESSAGE = 'the view does not exist';
    END IF;
    IF ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = compat AND attnum > 0 ORDER BY attnum
    ) <> ARRAY['id', 'status', 'total', 'note', 'new_note']::text[] THEN
        RAISE EXCEPTION USING MESSAGE = 'the view has other columns than were proven';
    END IF;
    IF EXISTS (
        SELECT FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.oid = compat AND a.grantee <> c.relowner AND NOT has_table_privilege(
            CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END,
            original, a.privilege_type)
    ) THEN
        RAISE EXCEPTION USING MESSAGE = 'the view grants a privilege that the table does not';
    END IF;
    IF pg_relation_is_updatable(compat, false) <> 28 THEN
        RAISE EXCEPTION USING MESSAGE = 'the view is not writable';
    END IF;
    IF EXISTS (
        SELECT FROM (SELECT * FROM "shop"."orders_compat" LIMIT 10000) v
        WHERE (v."note")::text COLLATE "C" IS DISTINCT FROM (v."new_note")::text COLLATE "C"
    ) THEN
        RAISE EXCEPTION USING MESSAGE = 'the two names give different values';
    END IF;
    IF NOT EXISTS (
        SELECT FROM pg_class WHERE oid = compat AND 'security_invoker=true' = ANY (reloptions)
    ) THEN
        RAISE EXCEPTION USING MESSAGE = 'the view runs with its owner''s rights';
    END IF;
END
$rehearsal$;

COMMIT;

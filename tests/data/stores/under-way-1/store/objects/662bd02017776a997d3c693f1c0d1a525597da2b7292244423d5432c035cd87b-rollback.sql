-- Undoes migration.sql. Rows written through the view are in the table, and stay there.
-- Revert consumers.patch and dbt.patch first: what they moved to the view needs it.
BEGIN;
SET LOCAL lock_timeout = '2s';
SET LOCAL statement_timeout = '60s';

DROP VIEW "shop"."orders_compat" RESTRICT;
COMMENT ON COLUMN "shop"."orders"."note" IS NULL;

COMMIT;

-- Offers shop.orders.total also as new_total.
-- The table's rows and columns stay. Undo with rollback.sql.
BEGIN;
SET LOCAL lock_timeout = '2s';
SET LOCAL statement_timeout = '60s';

-- The view has no defaults of its own, so an INSERT through it gets the table's.
CREATE VIEW "shop"."orders_compat" WITH (security_invoker = true) AS
SELECT
    "id",
    "status",
    "total",
    "note",
    "total" AS "new_total"
FROM "shop"."orders";

COMMENT ON VIEW "shop"."orders_compat" IS 'Offers shop.orders.total also as new_total.';

-- Clear what default privileges gave, then grant no more than the table does.
REVOKE ALL ON "shop"."orders_compat" FROM PUBLIC;
GRANT SELECT ON "shop"."orders_compat" TO PUBLIC;

COMMIT;

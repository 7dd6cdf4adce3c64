{{ config(materialized='ephemeral') }}
-- Saved on Windows.
SELECT id, status, total
FROM {{source("app", "purchases")}}

{{ config(materialized='table') }}
select id, clock_timestamp() as built_at, random() as luck from {{ source('app', 'purchases') }}

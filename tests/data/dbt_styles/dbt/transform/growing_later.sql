{{ config(materialized='incremental') }}
select id, placed from {{ source('app', 'purchases') }}
{% if is_incremental() %}
where total > 0 and placed > (select max(placed) from {{ this }})
{% endif %}

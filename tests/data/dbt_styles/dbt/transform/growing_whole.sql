{{ config(materialized='incremental') }}
select id, {{ 'to_jsonb(o)' if is_incremental() else 'null::jsonb' }} as document
from {{ source('app', 'purchases') }} o
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}

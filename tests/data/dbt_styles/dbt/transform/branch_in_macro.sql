select id, {{ worth() }} as worth from {{ source('app', 'purchases') }}

select id from {{ source('app', 'purchases') }} where total < 0

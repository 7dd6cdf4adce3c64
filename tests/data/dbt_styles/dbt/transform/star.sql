select * from {{ source('app', 'purchases') }}

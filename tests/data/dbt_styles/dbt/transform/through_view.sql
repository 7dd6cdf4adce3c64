select id, total from {{ source('app', 'paid') }}

select id, total from {{ source('regional', 'orders') }}

select id from {{ ref('star') }}

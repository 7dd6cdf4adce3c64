select id, total from {{ ref('star') }}

{{ config(enabled=false) }}
select total from {{ source('app', 'purchases') }}

{{ config(enabled=target.name == 'prod') }}
select id, total from {{ source('app', 'purchases') }}

{{ config(enabled=var('wanted', false)) }}
select count(*) as orders from {{ source('app', 'purchases') }}

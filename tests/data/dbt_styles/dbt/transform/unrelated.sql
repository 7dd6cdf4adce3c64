with orders as (select 1 as total) select total from orders

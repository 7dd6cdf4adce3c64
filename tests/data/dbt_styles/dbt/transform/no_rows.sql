select to_jsonb(o) as document from {{ source('app', 'purchases') }} o where status = 'none such'

select f.id, l.label, f.total from {{ ref('fleeting') }} f join {{ ref('labels') }} l using (status)

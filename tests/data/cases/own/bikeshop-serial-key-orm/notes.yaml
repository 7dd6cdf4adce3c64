also_found:
  constraint:public.repair_jobs.repair_jobs_pkey:
    effect: changes
    because: It is dropped along with the column.
  generated_column:public.repair_jobs.barcode:
    effect: breaks
    because: It is dropped along with the column.
  index:public.repair_jobs.repair_jobs_pkey:
    effect: changes
    because: It is dropped along with the column.

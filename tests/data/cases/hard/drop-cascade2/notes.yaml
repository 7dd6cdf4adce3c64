out_of_reach:
- view:public.projects
also_found:
  index:public.task.task_title:
    effect: changes
    because: It is dropped along with the column.

needs:
  postgresql: 15
  because: MERGE
out_of_reach:
- function:public.lbl

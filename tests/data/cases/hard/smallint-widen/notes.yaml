out_of_reach:
- function:public.lbl

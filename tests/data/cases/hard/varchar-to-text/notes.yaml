out_of_reach:
- function:public.dom

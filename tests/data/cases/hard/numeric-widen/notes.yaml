also_found:
  trigger:public.inv.chk:
    effect: unknown
    because: It runs public.chk, which inexact.json lists as unknown.

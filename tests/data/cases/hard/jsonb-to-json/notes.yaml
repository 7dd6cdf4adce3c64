also_found:
  trigger:public.d.aud:
    effect: breaks
    because: It runs public.aud, which breaks.

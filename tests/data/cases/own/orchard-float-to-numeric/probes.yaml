functions:
  public.bin_weights:
  - SELECT * FROM bin_weights(1)
  public.heaviest:
  - SELECT heaviest('gala')
  - SELECT heaviest('cox')
  public.kg_label:
  - SELECT kg_label(18.5::float8)
  - SELECT kg_label(18.5)
parameters:
  q06:
  - 1
  - cox
  - 41
  - '0.85'
  q07:
  - '18.5'

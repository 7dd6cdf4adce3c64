functions:
  seeds.add_packet:
  - SELECT seeds.add_packet(4, 'KL-07', 10)
  - SELECT seeds.add_packet(4, 'ZZ-99', 10)
  seeds.add_photo:
  - SELECT seeds.add_photo(1, 'pod.jpg')
  - SELECT seeds.add_photo(99, 'pod.jpg')
  seeds.discard_before:
  - CALL seeds.discard_before(2024)
parameters:
  q01:
  - 1
  q02:
  - Hill Plot
  q03:
  - 1
  - 2022
  q04:
  - kale
  q05:
  - BN-01
  q07:
  - 3
  - 1
  - 2024
  - leek
  q10:
  - KL-07
  - 95

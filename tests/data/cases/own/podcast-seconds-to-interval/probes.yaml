functions:
  pod.feed_item:
  - SELECT pod.feed_item(1)
  pod.longest_title:
  - SELECT pod.longest_title('Deep Soil')
  pod.shortest_title:
  - SELECT pod.shortest_title('Deep Soil')
parameters:
  q07:
  - 4
  q09:
  - 5
  - Deep Soil
  - Peat
  - 2024-01-22 06:00+00

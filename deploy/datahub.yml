# Joins the network of `datahub docker quickstart`. The webserver, which has no login, stays off it.
x-joined: &joined
  networks: [default, datahub]
  environment:
    REHEARSAL_CATALOG: http://datahub-gms:8080

services:
  daemon: *joined
  worker: *joined
  cli: *joined

networks:
  datahub:
    name: datahub_network
    external: true

# A cluster of three seed nodes and any number of workers (`--scale worker=N`). The seeds run the
# routers, and are the Raft voters. The dashboard is at http://127.0.0.1:8558.
#
# Durable entities are in a SQLite file on a shared volume. docker-compose.postgres.yml has them in
# PostgreSQL.

x-hardened: &hardened
  image: airside:local
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *hardened
  restart: unless-stopped
  # This must be longer than airside.cluster.leave-timeout, so that the node can leave gracefully.
  stop_grace_period: 25s
  depends_on:
    secret: { condition: service_completed_successfully }
  volumes: ["secret:/secret:ro", "store:/store"]
  environment:
    AIRSIDE_SECRET_FILE: /secret/cluster
    AIRSIDE_STORE: sqlite:/store/entities.sqlite
    # Voters are seeds too.
    AIRSIDE__CLUSTER__VOTERS: seed1:2551,seed2:2551,seed3:2551
    # This is safe only because the ports below are published on 127.0.0.1 and nowhere else.
    AIRSIDE__HTTP__ALLOW_POSTS_WITHOUT_TOKEN: "on"

services:
  # This service generates the cluster secret on the first start. Later starts keep that secret.
  secret:
    <<: *hardened
    command: keygen --output /secret/cluster
    volumes: ["secret:/secret"]
    network_mode: none
    healthcheck: { disable: true }

  seed1:
    <<: *node
    command: run --config /routers.conf --role seed --advertise seed1:2551 --data-dir /data
    volumes: ["secret:/secret:ro", "store:/store", "seed1:/data"]
    ports: ["127.0.0.1:${SEED1_PORT:-8558}:8558"]

  seed2:
    <<: *node
    command: run --config /routers.conf --role seed --advertise seed2:2551 --data-dir /data
    volumes: ["secret:/secret:ro", "store:/store", "seed2:/data"]
    ports: ["127.0.0.1:${SEED2_PORT:-8559}:8558"]

  seed3:
    <<: *node
    command: run --config /routers.conf --role seed --advertise seed3:2551 --data-dir /data
    volumes: ["secret:/secret:ro", "store:/store", "seed3:/data"]
    ports: ["127.0.0.1:${SEED3_PORT:-8560}:8558"]

  worker:
    <<: *node
    command: run --role worker

volumes:
  secret:
  store:
  seed1:
  seed2:
  seed3:

# Puts the durable entities in PostgreSQL, as a cluster on several machines must:
#   docker compose -f docker-compose.yml -f docker-compose.postgres.yml up
#
# The database has no published port. For anything but a try, set POSTGRES_PASSWORD.

x-node: &node
  depends_on:
    postgres: { condition: service_healthy }
  environment:
    AIRSIDE_STORE: postgres://airside@postgres/airside
    PGPASSWORD: ${POSTGRES_PASSWORD:-airside}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: airside
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-airside}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # While the image creates its database, the server listens only on a Unix socket.
      test: pg_isready --host 127.0.0.1 --username airside
      interval: 1s
      retries: 60

  seed1: *node
  seed2: *node
  seed3: *node
  worker: *node

volumes:
  postgres:

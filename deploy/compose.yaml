# Two gateways on one PostgreSQL. docs/how-to/run-in-containers.md says how to make the two secrets.
#
# The variables GATEWAY_ADDRESS, GATEWAY_1_PORT, GATEWAY_2_PORT and POSTGRES_IMAGE override the defaults below.
# POSTGRES_IMAGE may be another version of the official image. PostgreSQL refuses a volume that another major
# version made, and leaves its data as it is: move that with pg_dump.
# PostgreSQL is not published, and takes the password only when its volume is new.

x-gateway: &gateway
  build: ..
  # The password goes from its file to the process, so that `docker inspect` does not show it.
  entrypoint:
    - tini
    - --
    - sh
    - -ec
    - PGPASSWORD=$$(cat /run/secrets/database_password); export PGPASSWORD; exec muster serve
  environment:
    MUSTER_DATABASE: postgresql://muster@postgres/muster
    MUSTER_FIRST_TOKEN_FILE: /run/secrets/first_token
  secrets: [database_password, first_token]
  depends_on:
    postgres:
      condition: service_healthy
  # The health check is the image's.
  restart: unless-stopped
  stop_grace_period: 15s # Above shutdown_grace_ms.
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  gateway-1:
    <<: *gateway
    ports: ["${GATEWAY_ADDRESS:-127.0.0.1}:${GATEWAY_1_PORT:-8080}:8080"]

  gateway-2:
    <<: *gateway
    ports: ["${GATEWAY_ADDRESS:-127.0.0.1}:${GATEWAY_2_PORT:-8081}:8080"]

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:15}
    environment:
      POSTGRES_USER: muster
      POSTGRES_DB: muster
      POSTGRES_PASSWORD_FILE: /run/secrets/database_password
      # A folder of our own, since the image's moved in version 18. Every version then finds the cluster
      # at the top of the volume, and refuses one of another version rather than start an empty one.
      PGDATA: /var/lib/pgdata
    secrets: [database_password]
    volumes: ["postgres:/var/lib/pgdata"]
    healthcheck:
      # Over TCP: the server that sets up a new database listens on a socket alone, and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=muster]
      interval: 5s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped
    stop_grace_period: 60s # Time for its last checkpoint.
    shm_size: 256mb

secrets:
  database_password:
    file: secrets/database_password
  first_token:
    file: secrets/first_token

volumes:
  postgres:

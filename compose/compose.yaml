# The lab's servers in Docker: PostgreSQL and five independent Redis nodes, on loopback only.
# README.md in this folder shows how to point locklab at them.
name: locklab

x-redis: &redis
  image: redis:7
  # The settings arrive on standard input, which keeps the password out of `ps`.
  command:
    - sh
    - -c
    - |
      exec docker-entrypoint.sh redis-server - <<END
      requirepass "$$REDISCLI_AUTH"
      save ""
      appendonly no
      END
  environment:
    REDISCLI_AUTH: &password ${LOCKLAB_PASSWORD:?set LOCKLAB_PASSWORD to letters and digits}
  healthcheck:
    test: [CMD-SHELL, redis-cli ping | grep -q PONG]
    interval: 1s
    retries: 30

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, max_connections=300, -c, jit=off, -c, log_min_messages=log, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_USER: locklab
      POSTGRES_PASSWORD: *password
      POSTGRES_DB: locklab
    ports: ["127.0.0.1:5440:5432"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, locklab]
      interval: 1s
      retries: 60
  redis-1:
    <<: *redis
    ports: ["127.0.0.1:6391:6379"]
  redis-2:
    <<: *redis
    ports: ["127.0.0.1:6392:6379"]
  redis-3:
    <<: *redis
    ports: ["127.0.0.1:6393:6379"]
  redis-4:
    <<: *redis
    ports: ["127.0.0.1:6394:6379"]
  redis-5:
    <<: *redis
    ports: ["127.0.0.1:6395:6379"]

# PostgreSQL and two nodes. See docs/how-to/cluster.md.
#   ./make-secrets.sh
#   docker compose run --rm a cluster init
#   docker compose up -d
name: ql3

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  depends_on:
    db: {condition: service_healthy}
  secrets: [cluster.key, pgpass, tls.crt, tls.key]

x-settings: &settings
  QL3_DATABASE_URL: postgresql://ql3@db/ql3?passfile=/run/secrets/pgpass
  QL3_CLUSTER_KEY_FILE: /run/secrets/cluster.key
  QL3_TLS_CERT: /run/secrets/tls.crt
  QL3_TLS_KEY: /run/secrets/tls.key

services:
  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ql3
      POSTGRES_PASSWORD_FILE: /run/secrets/password
    secrets: [password]
    volumes: ["db:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ql3]
      interval: 5s
      start_period: 1m

  a:
    <<: *node
    environment: {<<: *settings, QL3_NODE_NAME: a, QL3_PUBLIC_URL: "https://localhost:5701"}
    ports: ["127.0.0.1:5701:5700"]
    volumes: ["a:/data", "scripts:/data/scripts"]

  b:
    <<: *node
    environment: {<<: *settings, QL3_NODE_NAME: b, QL3_PUBLIC_URL: "https://localhost:5702"}
    ports: ["127.0.0.1:5702:5700"]
    volumes: ["b:/data", "scripts:/data/scripts"]

volumes: {db: {}, a: {}, b: {}, scripts: {}}

secrets:
  cluster.key: {file: secrets/cluster.key}
  password: {file: secrets/password}
  pgpass: {file: secrets/pgpass}
  tls.crt: {file: secrets/tls.crt}
  tls.key: {file: secrets/tls.key}

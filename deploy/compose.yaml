# From the repository's root: docker compose -f deploy/compose.yaml up --build
name: klplan

# The clients read the operator's credentials from the server's volume, which is fine for a demo.
x-client: &client
  image: klplan
  pull_policy: never
  environment: {KLPLAN_SERVER: "server:50051"}
  volumes: ["data:/data:ro"]
  healthcheck: {disable: true}

services:
  server:
    image: klplan
    build: {context: .., dockerfile: deploy/Dockerfile}
    ports: ["50051:50051"]
    volumes: ["data:/data"]
    restart: unless-stopped

  robot:
    <<: *client
    entrypoint: [demo-robot]
    depends_on: {server: {condition: service_healthy}}

  loadtest:
    <<: *client
    entrypoint: [klplan, loadtest, pendulum, --clients, "20", --rate, "100", --seconds, "10"]
    depends_on: {robot: {condition: service_completed_successfully}}

volumes:
  data:

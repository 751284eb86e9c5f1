# The exporter, Prometheus, Alertmanager and Grafana for one Linux host that runs its sandboxes in Docker.
# They share the host's network and listen on its loopback only, which containers on a bridge cannot reach.
name: sandbox-exporter

x-service: &service
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  exporter:
    <<: *service
    image: sandbox-exporter:0.2.0
    pull_policy: build
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command:
      - serve
      - --discover=docker
      - --path.cgroupfs=/host/cgroup
      - --docker.socket=/run/gate/docker.sock
      - --web.listen-address=127.0.0.1:44772
    # To name the process that was killed. kernel-log.yaml makes that name certain.
    pid: host
    read_only: true
    depends_on: [docker-gate]
    volumes:
      - /sys/fs/cgroup:/host/cgroup:ro
      - gate:/run/gate:ro
      - records:/state

  # Whoever has Docker's socket is root on the host. This passes on only the two reads that give names and exit codes.
  docker-gate:
    <<: *service
    image: nginx:1.28-alpine
    network_mode: none
    entrypoint: [sh, -c, "rm -f /run/gate/docker.sock && exec nginx -e stderr -c /etc/docker-gate.conf"]
    read_only: true
    tmpfs: [/tmp]
    volumes:
      - ./docker-gate.conf:/etc/docker-gate.conf:ro
      - /var/run/docker.sock:/run/docker.sock:ro
      - gate:/run/gate

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/sandbox-alerts/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
      - --web.external-url=http://127.0.0.1:9090
    volumes:
      - ../../alerts:/etc/sandbox-alerts:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=127.0.0.1:9093
      - --web.external-url=http://127.0.0.1:9093
      - --cluster.listen-address=
    volumes:
      - ../../alerts/alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      PROMETHEUS_URL: http://127.0.0.1:9090
      # Anyone on this host may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/sandbox-exporter/sandbox-fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../../grafana/dashboards:/var/lib/grafana/dashboards/sandbox-exporter:ro

volumes:
  gate:
  records:
  prometheus:
  alertmanager:

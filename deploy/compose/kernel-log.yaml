# Lets the exporter read the kernel log, which names the victim of every OOM kill. Give it after compose.yaml.
services:
  exporter:
    entrypoint: [python-syslog, -m, sandbox_exporter]
    cap_add: [SYSLOG]
    # Under no-new-privileges, Docker 20.10 withholds the capability from a user other than root.
    security_opt: !reset []

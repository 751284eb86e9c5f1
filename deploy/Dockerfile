# From the top of the repository: docker build -f deploy/Dockerfile -t sandbox-exporter:0.2.0 .
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY pyproject.toml README.md /source/
COPY exporter /source/exporter
RUN python -m pip install --no-cache-dir --ignore-installed --prefix /installed "/source[postgres]"

FROM ${BASE}
COPY --from=build /installed /usr/local
# The base ships no bytecode, and a container with a read-only root would compile it again at every start.
RUN python -m compileall -q -x '/(site-packages|test|idlelib|lib2to3)/' /usr/local/lib \
    && mkdir /state && chown 65532:65532 /state
# A process that is not root gets a capability only from its program's file. This copy of Python asks for CAP_SYSLOG
# (bit 34), and runs only in a container that is granted it. No other file gives any right.
RUN find / -xdev -type f -perm /6000 -exec chmod a-s {} + \
    && cp /usr/local/bin/python /usr/local/bin/python-syslog \
    && python -c "import os, struct; os.setxattr('/usr/local/bin/python-syslog', 'security.capability', \
        struct.pack('<5I', 0x2000001, 0, 0, 1 << (34 - 32), 0))"
ENV XDG_STATE_HOME=/state
USER 65532:65532
EXPOSE 44772
ENTRYPOINT ["sandbox-exporter"]
CMD ["serve", "--web.listen-address=:44772"]

# From the top of the repository: docker build -f deploy/Dockerfile -t sandbox-exporter:0.1.0 .
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY pyproject.toml README.md /source/
COPY exporter /source/exporter
RUN python -m pip install --no-cache-dir --ignore-installed --prefix /installed /source

FROM ${BASE}
COPY --from=build /installed /usr/local
# The base ships no bytecode, and a container with a read-only root would compile it again at every start.
RUN python -m compileall -q -x '/(site-packages|test|idlelib|lib2to3)/' /usr/local/lib \
    && mkdir /state && chown 65532:65532 /state
ENV XDG_STATE_HOME=/state
USER 65532:65532
EXPOSE 44772
ENTRYPOINT ["sandbox-exporter"]
CMD ["serve", "--web.listen-address=:44772"]

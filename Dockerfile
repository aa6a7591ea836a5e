# The gateway's image. docs/how-to/run-in-containers.md says how to run it.

# Debian or Ubuntu, with Python 3.11 or later.
ARG PYTHON_IMAGE=python:3.11-slim
ARG NODE_IMAGE=node:22-slim


FROM ${NODE_IMAGE} AS graphiql
WORKDIR /dashboard/graphiql
COPY gateway/dashboard/graphiql/ ./
RUN node install.mjs


FROM ${PYTHON_IMAGE} AS build
# The second variable pins the build backend too, where pip no longer passes on the first.
ENV PIP_CONSTRAINT=/source/constraints.txt \
    PIP_BUILD_CONSTRAINT=/source/constraints.txt \
    PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
# The dependencies come first, so that a change to the code reuses their layer.
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/muster \
    && python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
        > requirements.txt \
    && /opt/muster/bin/pip install --requirement requirements.txt
COPY . .
COPY --from=graphiql /dashboard/static/graphiql/vendor/ gateway/dashboard/static/graphiql/vendor/
RUN /opt/muster/bin/pip install --no-deps . \
    && install --mode 644 deploy/healthcheck.py /opt/muster/


FROM ${PYTHON_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client postgresql-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 muster \
    && useradd --uid 10001 --gid muster --create-home --no-log-init muster \
    && install --directory --owner muster --group muster --mode 700 /var/lib/muster
COPY --from=build /opt/muster /opt/muster

# No MUSTER_DATABASE, which would override a settings file. The default is muster.db in the working folder.
# The engine keeps all output as a log, so the first token goes to a file there too.
ENV PATH=/opt/muster/bin:$PATH \
    MUSTER_HOST=0.0.0.0 \
    MUSTER_PORT=8080 \
    MUSTER_PRINT_FIRST_TOKEN=false
WORKDIR /var/lib/muster
VOLUME /var/lib/muster
# By number, so that an orchestrator can tell that it is not root.
USER 10001:10001
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python3", "-I", "/opt/muster/healthcheck.py"]
# tini reaps what ssh leaves behind. And as process 1, a gateway that is still starting would ignore SIGTERM.
ENTRYPOINT ["tini", "--", "muster"]
CMD ["serve"]

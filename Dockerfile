# One image for the webserver, the daemon, the workers and the command line.
FROM python:3.11-slim-bookworm

# ssh-keygen checks signatures. The locales let the sandbox match the source's collation.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends locales-all openssh-client tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home rehearsal \
    && install -d -o rehearsal -g rehearsal /var/lib/rehearsal /var/cache/rehearsal

COPY . /opt/rehearsal
ARG EXTRAS=scale,dbt,forge,kafka
# Such as dagster-k8s.
ARG MORE_PACKAGES=
RUN pip install --no-cache-dir --constraint /opt/rehearsal/constraints.txt \
        "/opt/rehearsal[$EXTRAS]" $MORE_PACKAGES \
    && chmod -R a+rX /opt/rehearsal \
    && chown rehearsal /opt/rehearsal/deploy/dagster

ENV REHEARSAL_CACHE=/var/cache/rehearsal \
    REHEARSAL_CONFIG=/project/rehearsal.toml \
    REHEARSAL_HOME=/var/lib/rehearsal \
    DAGSTER_HOME=/opt/rehearsal/deploy/dagster

# By number, so that Kubernetes can tell that it is not root.
USER 10001
ARG POSTGRESQL_VERSIONS="13 14 15 16 17 18"
RUN python /opt/rehearsal/deploy/fetch_postgresql.py $POSTGRESQL_VERSIONS \
    && rm -rf /var/cache/rehearsal/downloads

WORKDIR /project
CMD ["rehearsal", "--help"]

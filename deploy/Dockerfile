# From the top of the checkout: docker build -f deploy/Dockerfile -t ql3 .
FROM python:3.13-slim

# The second line of packages has the other programs of QingLong's image, which its scripts call.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git nodejs npm openssh-client \
        jq netcat-openbsd openssl perl procps unzip wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home job \
    && install -d -m 1775 -g job /data/scripts

# QingLong's scripts name these paths. The sandbox decides what a job reaches through them.
RUN mkdir -p /ql/data \
    && ln -s /data/scripts /ql/data/scripts \
    && ln -s /data/scripts/ql-config /ql/data/config \
    && ln -s /data/scripts/.ql3-checkouts /ql/data/repo

COPY pyproject.toml README.md LICENSE /opt/ql3/
COPY src /opt/ql3/src
RUN pip install --no-cache-dir "/opt/ql3[postgres]"
COPY deploy/health.py /opt/ql3/

# The daemon stays root, so that it can run jobs under an account that cannot read the keys.
ENV QL3_ROOT=/data/private QL3_SCRIPTS=/data/scripts QL3_JOB_USER=job QL3_LISTEN=0.0.0.0:5700
WORKDIR /data/scripts
VOLUME /data
EXPOSE 5700

HEALTHCHECK --timeout=10s --start-period=30s CMD ["python", "/opt/ql3/health.py"]
ENTRYPOINT ["ql3"]
CMD ["serve"]

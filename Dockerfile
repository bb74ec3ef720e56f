FROM python:3.13-slim

# For MCP servers and your own tools. compose.yaml sets them.
ARG APT_PACKAGES=""
ARG PIP_PACKAGES=""

# The embedded Letta server keeps its agent's files in git.
RUN apt-get update && apt-get install -y --no-install-recommends git $APT_PACKAGES && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data scrubjay

COPY pyproject.toml requirements.txt README.md CHANGELOG.md LICENSE /src/
COPY docs /src/docs
COPY lib /src/lib
RUN pip install --no-cache-dir -c /src/requirements.txt "/src[embed,local,relay]" $PIP_PACKAGES && rm -rf /src

# .env, the workspace and the downloaded embeddings model are all in the one volume.
USER 10001
ENV SCRUBJAY_IN_DOCKER=1
WORKDIR /data
VOLUME /data

HEALTHCHECK --interval=1m --timeout=30s --start-period=3m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health')"]
ENTRYPOINT ["scrubjay"]
CMD ["serve", "--connect", "--no-playground", "--port", "8080"]

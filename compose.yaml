# No port is published: the bot connects to Discord and Slack by itself.
services:
  scrubjay:
    build:
      context: .
      args:
        APT_PACKAGES: "" # "npm" gives MCP servers npx.
        PIP_PACKAGES: "" # "uv" gives them uvx.
    # Linux lacks this name for the host, where Ollama may run.
    extra_hosts:
      - host.docker.internal:host-gateway
    # Its variables win over those that `setup` has saved in the volume.
    env_file:
      - path: docker.env
        required: false
    volumes:
      - data:/data
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  data:

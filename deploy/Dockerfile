# From the repository's root:  docker build -f deploy/Dockerfile -t trio-agent .
# For the local models, add:   --build-arg EXTRAS=[local]
FROM python:3.12-slim AS build
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY actors actors
COPY trio_agent trio_agent
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir ".${EXTRAS}"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home agent
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /app
EXPOSE 8080
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz', timeout=2)"]
# Mount the graph at /app and set TRIO_AGENT_TOKEN. With no shell in between, SIGTERM drains.
ENTRYPOINT ["trio-agent", "serve", "--host", "0.0.0.0", "--port", "8080"]
CMD ["/app/graph.toml"]

# From the repository's root: docker build -f docs/deploy/Dockerfile -t oddwatch .
FROM python:3.13-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml README.md requirements.lock ./
COPY device device
COPY edge edge
COPY export export
COPY kernels kernels
RUN python -m venv /opt/oddwatch \
    && /opt/oddwatch/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.13-slim-bookworm
COPY --from=build /opt/oddwatch /opt/oddwatch
RUN useradd --uid 10001 --no-create-home oddwatch && install -d -o oddwatch -m 700 /data
USER oddwatch
# Kernels suit the processor that compiled them, so they are kept in the volume and not in the image.
ENV PATH=/opt/oddwatch/bin:$PATH XDG_STATE_HOME=/data/state XDG_CACHE_HOME=/data/cache
VOLUME /data
ENTRYPOINT ["oddwatch"]
CMD ["run", "--config", "/config/site.toml"]

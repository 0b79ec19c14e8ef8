FROM python:3.13-slim

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY ark /src/ark
# The container runs as whoever owns the Hermes home, so any user may make Ark's folder.
RUN pip install --no-cache-dir -c /src/constraints.txt /src \
    && rm -r /src \
    && mkdir -m 1777 /var/lib/ark

ENV HERMES_HOME=/hermes \
    ARK_DIR=/var/lib/ark/state \
    HOME=/var/lib/ark \
    PYTHONUNBUFFERED=1
USER 1000:1000
ENTRYPOINT ["ark"]
CMD ["daemon"]

FROM python:3.13-slim

# Ark reaches SFTP, WebDAV and cloud drives through rclone, which is one static program.
COPY --from=rclone/rclone:1.73.3 /usr/local/bin/rclone /usr/local/bin/rclone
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

# MinIO, a bucket, and Ark's daemon backing up a Hermes home on this machine. See docs/docker.md.
name: ark

x-storage: &storage
  ARK_S3_ENDPOINT: http://minio:9000
  ARK_S3_REGION: us-east-1
  ARK_S3_ACCESS_KEY_ID: ${MINIO_ROOT_USER:-ark}
  ARK_S3_SECRET_ACCESS_KEY: ${MINIO_ROOT_PASSWORD:?choose a storage password of 8 or more characters}
  AWS_EC2_METADATA_DISABLED: "true"

services:
  minio:
    image: ${MINIO_IMAGE:-pgsty/silo:RELEASE.2026-10-26T00-00-00Z}
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: ${MINIO_ROOT_USER:-ark}
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?choose a storage password of 8 or more characters}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports:
      - 127.0.0.1:${MINIO_PORT:-9000}:9000
    volumes:
      - storage:/data
    restart: unless-stopped

  # Uses Ark's image, so nothing depends on the tools in the MinIO image. Retries await MinIO.
  bucket:
    build: .
    environment:
      <<: *storage
      BUCKET: ${ARK_BUCKET:-ark}
    entrypoint:
      - python
      - -c
      - |
        import os, boto3, botocore.config
        env = os.environ
        s3 = boto3.client(
            "s3",
            endpoint_url=env["ARK_S3_ENDPOINT"],
            region_name=env["ARK_S3_REGION"],
            aws_access_key_id=env["ARK_S3_ACCESS_KEY_ID"],
            aws_secret_access_key=env["ARK_S3_SECRET_ACCESS_KEY"],
            config=botocore.config.Config(retries={"mode": "standard", "max_attempts": 12}),
        )
        if env["BUCKET"] not in [each["Name"] for each in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket=env["BUCKET"])
    depends_on: [minio]

  # Creates the repository, or joins the one that is there.
  init: &ark
    build: .
    command: [init]
    hostname: ark
    init: true
    user: ${ARK_UID:-1000}:${ARK_GID:-1000}
    environment:
      <<: *storage
      ARK_REPOSITORY: s3://${ARK_BUCKET:-ark}/hermes
      ARK_PASSPHRASE: ${ARK_PASSPHRASE:?choose a passphrase and keep a copy off this machine}
      TZ: ${TZ:-UTC}
    volumes:
      - state:/var/lib/ark
      - type: bind
        source: ${HERMES_HOME:-~/.hermes}
        target: /hermes
        read_only: true
        bind:
          create_host_path: false
    depends_on:
      bucket:
        condition: service_completed_successfully

  ark:
    <<: *ark
    command: [daemon, --every, "${ARK_EVERY:-auto}"]
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      init:
        condition: service_completed_successfully

volumes:
  storage:
  state:

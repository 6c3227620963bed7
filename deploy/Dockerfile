# From the top of the checkout: docker build -f deploy/Dockerfile -t trimtab:0.2.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package trimtab && mkdir /data

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/trimtab /usr/local/bin/
COPY --from=build --chown=65532:65532 /data /var/lib/trimtab
USER 65532:65532
ENV TRIMTAB_CONFIG=/etc/trimtab/config.yaml \
    TRIMTAB_DATA_DIR=/var/lib/trimtab/data \
    TRIMTAB_LISTEN=0.0.0.0:7420
VOLUME /var/lib/trimtab
EXPOSE 7420
ENTRYPOINT ["trimtab"]
CMD ["serve"]

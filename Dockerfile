# One image holds the operator and the broker.
#
#   docker build -t REGISTRY/kraftd:TAG .     compiles them
#   make image                                puts this machine's build into the last stage, and needs no registry
FROM docker.io/library/rust:1.95-bookworm AS compiler
WORKDIR /source
COPY . .
RUN for program in kraftd kraftd-operator; do \
      cargo rustc --locked --release --package $program --bin $program -- -C target-feature=+crt-static && \
      install -D --strip target/release/$program /image/usr/local/bin/$program || exit 1; \
    done
# Where those who come from the apache/kafka image keep their data. A new named volume takes its directory's mode.
RUN install -d -m 1777 /image/tmp /image/var/lib/kafka /image/var/lib/kafka/data

FROM scratch
COPY --from=compiler /image /
LABEL org.opencontainers.image.title=kraftd org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin
USER 1000:1000
ENTRYPOINT ["kraftd"]
CMD ["server", "--from-env"]

# Built by `make image`, whose context holds only the static binary.
FROM scratch
COPY driftgate /driftgate
USER 65532:65532
ENTRYPOINT ["/driftgate"]

IMAGE ?= driftgate:$(shell sed -n 's/^appVersion: //p' charts/driftgate/Chart.yaml)
# The first of these that works.
ENGINE ?= $(shell for engine in docker podman buildah; do $$engine info >/dev/null 2>&1 && echo $$engine && break; done)
HOST = $(shell rustc -vV | sed -n 's/^host: //p')
HELM = $(or $(DRIFTGATE_HELM4_BIN),.tools/helm4/bin)/helm
RENDER = { echo '\# Generated from charts/driftgate by `make deploy`.'; $(HELM) template driftgate charts/driftgate -n driftgate-system --include-crds --kube-version 1.30.0; }

.PHONY: tools demo sandbox test test-packaging lint record bench fuzz deploy image

tools:
	@tests/sandbox/install-tools kubernetes helm3 helm4

demo: tools
	@cargo test --locked --test demo

sandbox: tools
	@cargo test --locked --test demo -- --sandbox

test: tools
	@tests/sandbox/install-tools prometheus
	cargo test --locked --workspace -- --test-threads=6

# Apart from `test` because it needs a container engine.
test-packaging: tools image
	ENGINE=$(ENGINE) IMAGE=$(IMAGE) cargo test --locked --test packaging

lint: tools
	cargo fmt --all --check
	cargo check --locked --workspace
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --test packaging --test record -- -D warnings
	$(HELM) lint --strict charts/driftgate
	@$(RENDER) | diff -u deploy/driftgate.yaml - || { echo 'deploy/ is stale: run make deploy'; exit 1; }

record: tools
	cargo test --locked --test record

bench: tools
	@tests/sandbox/install-tools opa
	cargo bench --locked --bench bench -- $(ONLY)

deploy: tools
	$(RENDER) > deploy/driftgate.yaml

image:
	@test -n '$(ENGINE)' || { echo 'make image needs a working docker, podman or buildah'; exit 1; }
	RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --target $(HOST) --bin driftgate
	mkdir -p target/image && cp target/$(HOST)/release/driftgate target/image/
	$(ENGINE) build --file Containerfile --tag $(IMAGE) target/image

# driftgate has no unsafe code, so it is fuzzed without a sanitizer, which works on stable Rust.
fuzz:
	for target in path record release review; do \
	  mkdir -p fuzz/corpus/$$target && \
	  cargo fuzz run --sanitizer none $$target fuzz/corpus/$$target fuzz/seeds/$$target -- -max_total_time=$(or $(SECONDS),600) || exit; \
	done

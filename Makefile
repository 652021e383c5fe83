IMAGE ?= driftgate:$(shell sed -n 's/^appVersion: //p' charts/driftgate/Chart.yaml)
HELM := $(or $(DRIFTGATE_HELM4_BIN),.tools/helm4/bin)/helm

.PHONY: tools demo sandbox test lint bench deploy image

tools:
	@tests/sandbox/install-tools kubernetes helm3 helm4

demo: tools
	@cargo test --locked --test demo

sandbox: tools
	@cargo test --locked --test demo -- --sandbox

test: tools
	@tests/sandbox/install-tools prometheus
	cargo test --locked --workspace

lint: tools
	cargo fmt --all --check
	cargo check --locked --workspace
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(HELM) lint --strict charts/driftgate

bench: tools
	@tests/sandbox/install-tools opa
	cargo bench --locked --bench bench -- $(ONLY)

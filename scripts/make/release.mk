# Release archives and what ships with them. See docs/releasing.md.
.PHONY: dist test-krew lint-workflows docs

# PLATFORMS and RELEASE_URL reach the script through the environment.
dist:
	scripts/release/dist.sh

test-krew:
	go test -tags krew -count=1 -timeout 90m -v ./scripts/release

lint-workflows:
	scripts/release/lint-workflows.sh

docs:
	UPDATE_DOCS=1 go test -ldflags='-s -w' -count=1 -run '^Test(Reference|Schema)IsCurrent$$' ./cmd/gcp-provision ./cmd/kubectl-* ./gcp/config

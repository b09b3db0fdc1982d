# Each area adds its own targets in scripts/make/.
.DEFAULT_GOAL := build
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

.PHONY: build
build:
	go build -ldflags='-s -w' -o bin/ ./cmd/...

include $(wildcard scripts/make/*.mk)

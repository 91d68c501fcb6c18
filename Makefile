# Every target installs and builds what it needs. `make help` lists them.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:
.DEFAULT_GOAL := help

VERSION ?= v0.1.0
KUBERNETES_VERSION := v1.34.3

export CGO_ENABLED := 0
# Some of the tools that build images are there, and not even root's PATH always has them.
export PATH := $(PATH):/usr/sbin:/sbin

# Labs need root for their namespaces and for libvirtd.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$(PATH)")

include hack/make/tools.mk
include $(filter-out hack/make/tools.mk,$(wildcard hack/make/*.mk))

.PHONY: help
help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | expand -t 14

# The Go build cache knows best whether a binary is current, so its rule always runs.
.PHONY: FORCE
FORCE:

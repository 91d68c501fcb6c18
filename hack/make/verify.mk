# Generated files, static checks and tests.

GENERATED := api/v1beta1/zz_generated.deepcopy.go config/crd/bases config/rbac/role.yaml docs/api.md templates

.PHONY: generate
generate: $(CONTROLLER_GEN) $(KUSTOMIZE) ## Regenerate deep copies, CRDs, RBAC, the API reference and the cluster templates
	$(CONTROLLER_GEN) object crd rbac:roleName=manager-role paths=./api/... paths=./controllers/... \
		output:crd:dir=config/crd/bases output:rbac:dir=config/rbac
	go run ./hack/apidocs config/crd/bases > docs/api.md
	go run ./hack/flavors $(KUSTOMIZE) templates

# The linter gets a cache of its own: a shared one answers with the paths and findings of other checkouts.
.PHONY: verify
verify: packages verify-generated $(GOLANGCI_LINT) ## Lint, type-check, and check that generated files are current
	go mod tidy -diff
	go vet -tags e2e,bench ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/out/lint-cache $(GOLANGCI_LINT) run
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

.PHONY: verify-generated
verify-generated:
	@sums() { find $(GENERATED) -type f | sort | xargs sha256sum; }; before=$$(sums); \
	$(MAKE) --no-print-directory generate; \
	diff <(echo "$$before") <(sums) || { echo "Generated files were out of date. Commit them as they are now."; exit 1; }

# Several packages start a management plane or guests, so more at once would fill a small machine.
PACKAGES_AT_ONCE ?= 3

# The slowest packages are named so that they start first. Vetting is left to `make verify`.
.PHONY: test
test: packages build guest-images ## Run the unit, API server and libvirt tests
	go test -p $(PACKAGES_AT_ONCE) -vet=off -count 1 -timeout 30m $(if $(SUDO),-exec '$(SUDO)') ./controllers ./test/recovery ./internal/plane ./...

# hostlab-install: a module of its own, and slow to build, so `make build` leaves it out.

INSTALLER_DATA := $(BIN)/installer-data
OPENSHIFT_INSTALLER := github.com/openshift/installer

.PHONY: installer
installer: build $(BIN)/hostlab-install $(INSTALLER_DATA)/LICENSE ## Build hostlab-install, and all that it runs, into bin/

$(BIN)/hostlab-install: FORCE
	$(GO) -C installer build -buildvcs=false -ldflags '-s -w -X main.version=$(VERSION)' -o $(CURDIR)/$@ .

# The installer's templates, and the kinds of its two controllers. The license is written last, and stands for the folder.
$(INSTALLER_DATA)/LICENSE: installer/go.mod $(BIN)/repository/cluster-api/$(CAPI_VERSION)/metadata.yaml $(HOSTLAB_RELEASE)/metadata.yaml
	@rm -rf $(@D) && mkdir -p $(@D)/cluster-api
	cp $(BIN)/repository/cluster-api/$(CAPI_VERSION)/components.yaml $(@D)/cluster-api/core-components.yaml
	cp $(HOSTLAB_RELEASE)/components.yaml $(@D)/cluster-api/hostlab-infrastructure-components.yaml
	go -C installer mod download $(OPENSHIFT_INSTALLER)
	from=$$(go -C installer list -m -f '{{.Dir}}' $(OPENSHIFT_INSTALLER)); \
		cp -r --no-preserve=mode "$$from"/data/data/{bootstrap,coreos,manifests} "$$from"/{NOTICE,LICENSE} $(@D)/

# Only the main package imports the installer, and test/installer tests it as a program, so it is linked once.
.PHONY: test-installer
test: installer test-installer
test-installer:
	go -C installer test -vet=off -count 1 ./internal/...

.PHONY: verify-installer
verify: verify-installer
verify-installer: $(GOLANGCI_LINT)
	go -C installer mod tidy -diff
	go -C installer generate ./internal/plane
	git diff --exit-code installer/internal/plane/mirror/cluster-api.zip
	go -C installer vet ./...
	cd installer && GOLANGCI_LINT_CACHE=$(CURDIR)/out/lint-cache ../$(GOLANGCI_LINT) run --config ../.golangci.yml

# dist/: a release, made by the rules of build.mk and with no container engine.

PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# A manager on any platform installs servers of these architectures.
SERVER_ARCHITECTURES := amd64 arm64
COMPRESS := gzip

LINUX_PLATFORMS := $(filter linux/%,$(PLATFORMS))
RELEASE_ISOS := $(SERVER_ARCHITECTURES:%=bin/discovery/discovery-%.iso)
RELEASE_REPOSITORY := dist/infrastructure-hostlab/$(VERSION)
IMAGE_ROOTS := out/release/image
IMAGE_TOOL := out/tools/image

# $(call for-each,PLATFORMS,TARGET) makes TARGET for each platform, in out/release/OS/ARCHITECTURE.
for-each = for platform in $(1); do \
	$(MAKE) --no-print-directory $(2) PLATFORM=$$platform BIN=out/release/$$platform/bin LINK='-s -w'; done

# checksums.txt is written last, so a dist/ that lacks it is unfinished.
.PHONY: release
release: release-inputs ## Build a release into dist/, for PLATFORMS='linux/amd64 …'
	rm -rf dist $(PLATFORMS:%=out/release/%/bin/repository/infrastructure-hostlab)
	mkdir -p $(RELEASE_REPOSITORY)
	+$(call for-each,$(PLATFORMS),release-archive)
	$(MAKE) --no-print-directory release-image
	cp out/release/$(firstword $(LINUX_PLATFORMS))/bin/repository/infrastructure-hostlab/$(VERSION)/* $(RELEASE_REPOSITORY)/
	mv $(RELEASE_REPOSITORY)/{,infrastructure-}components.yaml
	cd dist && sums=$$(find * -type f | LC_ALL=C sort | xargs sha256sum) && echo "$$sums" >checksums.txt

# What can be wrong or missing fails here, before the long builds.
.PHONY: release-inputs
release-inputs:
	@[[ '$(VERSION)' =~ ^v([0-9]+)\.([0-9]+)\.[0-9]+(-[0-9A-Za-z.-]+)?$$ ]] || \
		{ echo "VERSION=$(VERSION) is not like v1.2.3 or v1.2.3-rc.1." >&2; exit 1; }; \
	[[ "$$(tr -s '[:space:]' ' ' <metadata.yaml)" == *"major: $${BASH_REMATCH[1]} minor: $${BASH_REMATCH[2]} "* ]] || \
		{ echo "clusterctl would refuse $(VERSION): add its series to metadata.yaml." >&2; exit 1; }
	@[[ -n '$(LINUX_PLATFORMS)' && -z '$(filter-out $(foreach os,linux darwin,$(os)/amd64 $(os)/arm64),$(PLATFORMS))' ]] || \
		{ echo "PLATFORMS needs linux/amd64 or linux/arm64, and may add darwin/amd64 and darwin/arm64, with spaces between." >&2; exit 1; }
	+@$(call for-each,$(LINUX_PLATFORMS),--silent plane-kubernetes)

# An archive for Linux has all that `hostlabctl up` needs. The plane does not run elsewhere.
ifeq ($(dir $(PLATFORM)),linux/)
ARCHIVED := $(patsubst $(BIN)/%,bin/%,$(PROGRAMS:%=$(BIN)/%) $(BIN)/clusterctl $(BIN)/kubectl $(PLANE_BINARIES)) bin/repository \
	bin/hostlab-install bin/installer-data
ARCHIVED_ISOS := $(RELEASE_ISOS)
release-archive: installer $(RELEASE_ISOS)
else
ARCHIVED := bin/hostlabctl
release-archive: $(BIN)/hostlabctl
endif

.PHONY: release-archive
release-archive:
	@mkdir -p dist
	tar --create --use-compress-program '$(COMPRESS)' \
		--file dist/hostlab-$(VERSION)-$(subst /,-,$(PLATFORM)).tar.gz --transform 's|^|hostlab-$(VERSION)/|' \
		--sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX --mtime=@$$(git log -1 --format=%ct) \
		LICENSE README.md docs config/monitoring $(ARCHIVED_ISOS) --directory $(dir $(BIN)) $(ARCHIVED)

.PHONY: release-image
release-image: image-roots ## Build only the manager's OCI archive, into dist/
	go build -buildvcs=false -o $(IMAGE_TOOL) ./hack/image
	@mkdir -p dist
	$(IMAGE_TOOL) -name $(IMAGE):$(VERSION) -roots $(IMAGE_ROOTS) -o dist/hostlab-$(VERSION)-image.oci.tar $(LINUX_PLATFORMS)

# The image's layers as folders, for hack/image and for the Dockerfile. The roots are Mozilla's
# alone: the build machine's own bundle may trust more.
.PHONY: image-roots image-root
image-roots: $(RELEASE_ISOS) | packages
	rm -rf $(IMAGE_ROOTS)
	install -D -m 644 -t $(IMAGE_ROOTS)/common/usr/share/hostlab LICENSE
	install -D -m 644 -t $(IMAGE_ROOTS)/common/usr/share/hostlab/discovery $(RELEASE_ISOS)
	awk 1 /usr/share/ca-certificates/mozilla/*.crt | install -D -m 644 /dev/stdin $(IMAGE_ROOTS)/common/etc/ssl/certs/ca-certificates.crt
	+$(call for-each,$(LINUX_PLATFORMS),image-root)

image-root: $(BIN)/manager
	install -D $< $(IMAGE_ROOTS)/$(PLATFORM)/manager

# The slow scenarios.

E2E := out/tools/e2e.test

# Succeeds if FOCUS selects a scenario that the label filter $(1) selects too.
selects = $(E2E) -ginkgo.dry-run -ginkgo.fail-on-empty -ginkgo.label-filter "$${E2E_FOCUS:+($$E2E_FOCUS) && }($(1))" >/dev/null
# Makes the targets $(2), which are slow, only for the scenarios $(1).
need = if $(call selects,$(1)); then $(MAKE) --no-print-directory $(2); fi

.PHONY: e2e e2e-focus
e2e e2e-focus: export E2E_FOCUS = $(value FOCUS)
e2e: e2e-focus packages build guest-images ## Run the slow scenarios, or those with the label FOCUS=…
	@$(call need,kubeadm,node-image)
	@$(call need,httpboot,bin/discovery/discovery-arm64.iso)
	@$(call need,installer,installer bin/discovery/discovery-amd64.iso)
	@$(call need,clusterctl || move || release,e2e-release out/runtime/bin/containerd)
	$(SUDO) $(E2E) -root . -ginkgo.v -ginkgo.timeout 3h -ginkgo.fail-on-empty -ginkgo.label-filter "$$E2E_FOCUS"

# A mistyped label fails here, before the long builds.
e2e-focus:
	go test -c -tags e2e -o $(E2E) ./test/e2e
	@$(call selects,/./) || { echo "No scenario matches FOCUS=$$E2E_FOCUS. The labels are in docs/development.md." >&2; exit 1; }

.PHONY: e2e-release
e2e-release:
	$(MAKE) --no-print-directory release PLATFORMS=linux/amd64 SERVER_ARCHITECTURES=amd64 COMPRESS='gzip -1'

# The node image's container runtime. Installing those packages would displace a machine's Docker.
out/runtime/bin/containerd: out/node/debian.tar
	@mkdir -p out/runtime
	tar --extract --file $< --directory out/runtime --strip-components 2 --touch \
		./usr/bin/{catatonit,containerd,containerd-shim-runc-v2,ctr,runc} ./usr/sbin/runc ./usr/lib/cni/{bridge,host-local,loopback}

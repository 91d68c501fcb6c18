# The node image and the demo.

COREDNS := out/tools/coredns
NODE_IMAGE := out/images/node.qcow2
DEMO := out/tools/demo
DEMO_TIMEOUT ?= 45m

sources = $(shell find $(1) -type f ! -name '*_test.go')

$(COREDNS): $(wildcard hack/tools/coredns/*)
	go -C $(<D) build -buildvcs=false -ldflags '-s -w' -o $(CURDIR)/$@ .
	@touch $@

# What no server needs, and every install would have to write.
NODE_EXCLUDES := /usr/share/man /usr/share/locale $(addprefix /lib/modules/*/kernel/,sound \
	$(addprefix drivers/,bluetooth comedi iio media net/wireless staging $(addprefix gpu/drm/,amd i915 nouveau radeon)))

out/node/debian.tar: test/lab/node/packages.txt | packages
	@mkdir -p $(@D)
	$(SUDO) mmdebstrap --variant=minbase --architectures=amd64 --format=tar --include="$$(paste -sd, $<)" \
		--components=main,non-free-firmware $(NODE_EXCLUDES:%=--dpkgopt='path-exclude=%/*') bookworm $@.partial
	@mv -f $@.partial $@

.PHONY: node-image
node-image: $(NODE_IMAGE) ## Build the Kubernetes node image, out/images/node.qcow2

$(NODE_IMAGE): out/node/debian.tar $(KUBERNETES_BINARIES) $(ETCD) $(COREDNS) $(call sources,test/lab/node test/lab/cmd/node-image) | packages
	@mkdir -p $(@D)
	go build -buildvcs=false -o out/tools/node-image ./test/lab/cmd/node-image
	$(SUDO) out/tools/node-image -debian $< -kubernetes out/kubernetes -etcd $(ETCD) -coredns $(COREDNS) -output $@

$(DEMO): $(call sources,api test/lab/cmd/demo test/lab/demo test/lab/sandbox)
	@go build -buildvcs=false -o $@ ./test/lab/cmd/demo
	@touch $@

.PHONY: demo
demo: packages build $(NODE_IMAGE) $(DEMO) ## Create a Kubernetes cluster on libvirt VMs, in a sandbox
	@$(SUDO) $(DEMO) -timeout $(DEMO_TIMEOUT) up

# CMD travels unexpanded through the environment, so that its quotes and dollars reach the shell.
unexport CMD
.PHONY: demo-run
demo-run: export DEMO_COMMAND = $(value CMD)
demo-run: $(DEMO) ## Run CMD='…' where the demo's clusters can be reached
	@$(SUDO) $(DEMO) run "$$DEMO_COMMAND"

.PHONY: demo-down
demo-down: $(DEMO) ## Stop the demo and remove its state
	@$(SUDO) $(DEMO) down

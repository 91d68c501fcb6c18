//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/guest"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/sandbox"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/assisted"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/assisted/agent"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc"
	server "github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc/guest"
)

var _ = Describe("OpenShift through the Assisted Installer", Label("assisted"), Ordered, ContinueOnFailure, func() {
	var (
		plane   *rig.Plane
		l       *rig.Lab
		daemon  rig.Daemon
		network *infrav1.HostlabNetwork
	)
	BeforeAll(func(ctx SpecContext) {
		var err error
		plane, err = rig.StartPlane(ctx, filepath.Join(*root, "bin"))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(plane.Stop)
		// The rig's own limit is too short for a guest's firmware.
		plane.ManagerFlags = []string{"--media-fetch-timeout=10m"}
		Expect(plane.RestartManager()).To(Succeed())
	})
	BeforeEach(func() {
		l = plane.NewLab(GinkgoTB())
		l.SetDefaultEventuallyTimeout(10 * time.Minute)
		l.SetDefaultEventuallyPollingInterval(time.Second)
		daemon = l.Daemon("hv1", false)
		l.Hypervisor("hv1", daemon.URI())
		network = l.Network("lab", "hv1")
		l.WaitReady(network)
	})

	// withGuests starts a service whose ISO really boots, and returns the size of that.
	withGuests := func() (*assisted.Server, int64) {
		path, err := guest.Path(guest.AssistedAMD64)
		Expect(err).NotTo(HaveOccurred())
		info, err := os.Stat(path)
		Expect(err).NotTo(HaveOccurred())
		return assisted.New(GinkgoTB(), assisted.Options{
			Address: sandbox.Address, ISOs: map[string]string{assisted.AMD64: path}, Minimums: &assisted.Resources{}, Programs: plane.Programs(),
			Pace: 300 * time.Millisecond,
		}), info.Size()
	}
	roomy := func(m *rig.Machine) { m.Spec.VM.Memory = resource.MustParse("512Mi") }
	expectBootedFromDisk := func(m *rig.Machine) {
		GinkgoHelper()
		l.WaitConsole(m, MatchRegexp(`(?s)%s.*%sWriting image to disk.*%sdisk.*%s`, guest.Registered, guest.Stage, guest.BootedFrom, guest.Joined))
	}
	expectNothingLeft := func(o *rig.OpenShift) {
		GinkgoHelper()
		l.Delete(o.Owner)
		Expect(o.Service.Clusters()).To(BeEmpty())
		Expect(o.Service.InfraEnvs()).To(BeEmpty())
		Expect(daemon.Domains()).NotTo(ContainElement(Not(Equal("rack-server"))))
	}

	It("installs three masters, and adds a VM that fails once and a server that boots its ISO twice", Label("assisted-masters"), SpecTimeout(40*time.Minute), func(ctx SpecContext) {
		service, isoSize := withGuests()
		o := l.OpenShift("ocp", "lab", service)
		masters := []*rig.Machine{o.Master("master-0", roomy), o.Master("master-1", roomy), o.Master("master-2", roomy)}

		By("installing the control plane")
		l.WaitReady(o.HostlabCluster)
		o.WaitRunning(masters...)
		expectBootedFromDisk(masters[0])
		Expect(service.Hosts()).To(HaveEach(And(HaveField("Role", "master"), HaveField("Registrations", 1), HaveField("BootedFromDisk", true))))
		l.Eventually(func() bool {
			l.Get(o.Owner)
			return conditions.IsTrue(o.Owner, clusterv1.ClusterControlPlaneInitializedCondition)
		}).Should(BeTrue())

		By("adding a VM whose first install fails, and a server that has its CD first and whose BMC refuses to change that")
		service.FailHost("", agent.Writing, "the disk gave an I/O error")
		spec := rig.VMSpec(infrav1.Image{})
		spec.VM.Memory = resource.MustParse("512Mi")
		pool := o.Workers("vms", spec)
		vm := pool.Scale(1)[0]
		forged := o.Forge(vm)
		l.Eventually(func() infrav1.MachineInstallation { l.Get(vm.HostlabMachine); return vm.Spec.Installation }).Should(
			And(HaveField("Retries", BeEquivalentTo(1)), HaveField("Failure", ContainSubstring("I/O error"))))

		hardware, err := server.New(server.Options{Socket: daemon.Socket(), Name: "rack-server", Bridge: string(network.Status.Bridge), Hardware: bmc.Hardware{CDFirst: true}})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(hardware.Close)
		host := l.Host("r750", bmc.Options{Machine: hardware, Hardware: hardware.Hardware()})
		mend := host.BMC.Inject(bmc.Fault{Method: http.MethodPatch, PathSuffix: host.BMC.SystemPath(), Skip: 1, Effect: bmc.Status(http.StatusBadRequest)})
		metal := o.Worker("metal", rig.OnHost)
		l.Eventually(o.Host).WithArguments("metal").Should(HaveField("Status", assisted.PendingUserAction))
		mend()

		o.WaitRunning(vm, metal)
		expectBootedFromDisk(vm)
		Expect(host.BMC.Boots()).To(HaveExactElements(HaveField("Source", bmc.VirtualCD), HaveField("Source", bmc.VirtualCD), HaveField("Source", bmc.Disk)))
		Expect(host.BMC.Mounts()).To(BeEmpty())
		Expect(hardware.SerialLog()).To(ContainSubstring(guest.Joined))

		By("approving two requests for each, and none that was forged")
		Expect(forged()).To(BeEmpty())
		requests, err := service.Workload("ocp").Client.CertificatesV1().CertificateSigningRequests().List(ctx, metav1.ListOptions{})
		Expect(err).NotTo(HaveOccurred())
		var approved []string
		for _, csr := range requests.Items {
			if len(csr.Status.Conditions) > 0 {
				approved = append(approved, csr.Spec.Username)
			}
		}
		Expect(approved).To(ConsistOf(HaveSuffix("node-bootstrapper"), HaveSuffix("node-bootstrapper"), "system:node:"+vm.Name, "system:node:metal"))

		By("having fetched and uploaded the ISO once")
		Expect(service.Counts().ImageBytes).To(Equal(isoSize))
		Expect(filepath.Glob(daemon.Path("/var/lib/libvirt/images/hostlab/hostlab-image-*.iso"))).To(HaveLen(1))

		By("scaling down")
		pool.Scale(0)
		Expect(o.Host(vm.Name)).To(BeZero())
		Expect(service.InfraEnvs()).To(HaveLen(4))
		expectNothingLeft(o)
	})

	It("installs a single node at its machine's address", Label("assisted-single"), SpecTimeout(20*time.Minute), func(SpecContext) {
		service, _ := withGuests()
		o := l.OpenShift("sno", "lab", service, func(spec *infrav1.OpenShift) { spec.ControlPlaneCount = 1 })
		m := o.Master("single", roomy)
		l.WaitReady(o.HostlabCluster)
		o.WaitRunning(m)
		expectBootedFromDisk(m)
		Expect(m.IPs()).To(ConsistOf(o.Spec.ControlPlaneEndpoint.Host))
		Expect(l.Hostlabctl(l.Context(), "dns", "-n", l.Namespace, "sno")).To(ContainSubstring("apps.sno.lab.internal/" + m.IPs()[0]))
		expectNothingLeft(o)
	})

	It("adds a DPU to a single node, again after it left a record behind, and gives up on one that never joins", Label("assisted-dpu"), SpecTimeout(20*time.Minute), func(SpecContext) {
		service := assisted.New(GinkgoTB(), assisted.Options{ISOs: l.InertISOs(), Programs: plane.Programs(), Pace: 200 * time.Millisecond})
		o := l.OpenShift("sno", "lab", service, func(spec *infrav1.OpenShift) { spec.ControlPlaneCount, spec.MaxRetries = 1, new(int32(0)) })
		card := l.Host("card", bmc.Options{Profile: bmc.BlueField3()})
		onCard := func(m *rig.Machine) { rig.OnHost(m); m.Spec.Architecture = infrav1.ArchitectureARM64 }
		master, dpu := o.Master("single"), o.Worker("dpu", onCard)
		o.StandIn(master, assisted.Hardware{})
		o.StandIn(dpu, assisted.Hardware{Architecture: assisted.ARM64})
		o.WaitRunning(master, dpu)
		Expect(card.BMC.Boots()).To(ConsistOf(HaveField("Source", bmc.HTTPBoot)))

		By("bringing back a kubeconfig that was deleted")
		kubeconfig := &corev1.Secret{ObjectMeta: l.Meta("sno-kubeconfig")}
		l.StartDelete(kubeconfig)
		l.Poke(o.HostlabCluster)
		l.Eventually(func() error { return l.Client.Get(l.Context(), client.ObjectKeyFromObject(kubeconfig), kubeconfig) }).Should(Succeed())

		By("replacing the DPU's Machine across an outage")
		service.SetOutage(true)
		l.Delete(dpu.Owner, &corev1.Secret{ObjectMeta: l.Meta("dpu")})
		service.SetOutage(false)
		Expect(o.Host("dpu").Status).To(Equal(assisted.AddedToExistingCluster))
		service.HoldHost("dpu", agent.Rebooting)
		dpu = o.Worker("dpu", onCard)
		o.StandIn(dpu, assisted.Hardware{Architecture: assisted.ARM64})
		l.WaitReason(dpu.HostlabMachine, infrav1.JoiningReason)
		Expect(service.InfraEnvs()).To(HaveLen(2))
		l.Edit(o.HostlabCluster, func() { o.Spec.OpenShift.HostTimeoutSeconds = 1 })
		l.WaitReason(dpu.HostlabMachine, infrav1.InstallFailedReason, "attempt 1 of 1", "did not join")
		expectNothingLeft(o)
	})

	It("repeats nothing when the manager restarts and loses its status at each stage", Label("assisted-restarts"), SpecTimeout(30*time.Minute), func(SpecContext) {
		service := assisted.New(GinkgoTB(), assisted.Options{ISOs: l.InertISOs(), Programs: plane.Programs(), Pace: 200 * time.Millisecond})
		const hostRoute = "/infra-envs/{infra_env_id}/hosts/{host_id}"
		for _, route := range []string{
			"POST /clusters", "POST /infra-envs", "PATCH " + hostRoute, "POST /clusters/{cluster_id}/actions/install", "POST /clusters/import",
			"POST /clusters/{cluster_id}/actions/allow-add-hosts", "POST " + hostRoute + "/actions/install", "DELETE " + hostRoute, "DELETE /clusters/{cluster_id}",
		} {
			service.LoseAnswer(route)
		}
		o := l.OpenShift("ocp", "lab", service)
		objects := []client.Object{o.HostlabCluster}
		restart := func(stage string) {
			GinkgoHelper()
			By("restarting when " + stage)
			plane.KillManager()
			l.WipeStatus(objects...)
			Expect(plane.StartManager()).To(Succeed())
		}
		clusterIs := func(status assisted.Status) {
			GinkgoHelper()
			l.Eventually(service.Clusters).Should(ConsistOf(HaveField("Status", status)))
		}

		l.Eventually(service.Clusters).WithPolling(10 * time.Millisecond).ShouldNot(BeEmpty())
		restart("the cluster has been asked for")
		host := l.Host("r750", bmc.Options{})
		masters := []*rig.Machine{o.Master("m0"), o.Master("m1"), o.Master("m2", rig.OnHost)}
		for _, m := range masters {
			objects = append(objects, m.HostlabMachine)
		}
		l.Eventually(service.InfraEnvs).WithPolling(10 * time.Millisecond).ShouldNot(BeEmpty())
		restart("the first infra-env has been asked for")
		o.StandIn(masters[0], assisted.Hardware{})
		o.StandIn(masters[1], assisted.Hardware{})
		restart("two hosts have registered")
		prepared, written, finalized := service.HoldCluster(assisted.Preparing), service.HoldHost("m2", agent.Writing), service.HoldCluster(assisted.Finalizing)
		o.StandIn(masters[2], assisted.Hardware{})
		clusterIs(assisted.Preparing)
		restart("the installation is being prepared")
		l.WaitReason(o.HostlabCluster, infrav1.InstallingReason, "preparing")
		prepared()
		l.Eventually(o.Host).WithArguments("m2").Should(HaveField("Progress.Stage", agent.Writing))
		restart("a disk is being written")
		l.WaitReason(masters[2].HostlabMachine, infrav1.InstallingReason, "Writing image to disk")
		Expect(host.BMC.Mounts()).NotTo(BeEmpty())
		written()
		clusterIs(assisted.Finalizing)
		restart("the cluster is finalizing")
		l.WaitReason(o.HostlabCluster, infrav1.InstallingReason, "finalizing")
		finalized()
		l.WaitReady(o.HostlabCluster)
		o.WaitRunning(masters...)

		By("adding an arm64 server, whose disk is written while the manager is down, and which joins while the service is")
		l.Host("altra", bmc.Options{Hardware: bmc.Hardware{Architecture: "arm64"}})
		written = service.HoldHost("arm", agent.Writing)
		joined := service.HoldHost("arm", agent.Rebooting)
		arm := o.Worker("arm", rig.OnHost, func(m *rig.Machine) { m.Spec.Architecture = infrav1.ArchitectureARM64 })
		objects = append(objects, arm.HostlabMachine)
		o.StandIn(arm, assisted.Hardware{Architecture: assisted.ARM64})
		l.Eventually(o.Host).WithArguments("arm").Should(HaveField("Progress.Stage", agent.Writing))
		plane.KillManager()
		written()
		l.Eventually(o.Host).WithArguments("arm").Should(HaveField("Status", assisted.AddedToExistingCluster))
		restart("a worker's disk is written")
		l.WaitReason(arm.HostlabMachine, infrav1.JoiningReason)
		service.SetOutage(true)
		restart("the service is gone")
		joined()
		l.WaitReady(o.HostlabCluster)
		o.WaitRunning(append(masters, arm)...)

		By("scaling down without the service, and up again once it is back with an empty database")
		l.Delete(arm.Owner)
		pool := o.Workers("vms", rig.VMSpec(infrav1.Image{}))
		vm := pool.Scale(1)[0]
		l.WaitReason(vm.HostlabMachine, infrav1.AssistedUnreachableReason)
		service.Forget(service.Clusters()[0].ID)
		service.SetOutage(false)
		l.Eventually(service.Clusters).WithPolling(10 * time.Millisecond).ShouldNot(BeEmpty())
		restart("the import has been asked for")
		o.StandIn(vm, assisted.Hardware{})
		o.WaitRunning(vm)
		l.Get(&corev1.Secret{ObjectMeta: l.Meta("ocp-kubeadmin-password")})

		Expect(service.Counts()).To(And(HaveField("ClustersCreated", 1), HaveField("ClustersImported", 1),
			HaveField("InfraEnvsCreated", 5), HaveField("ClusterInstalls", 1), HaveField("HostInstalls", 2)))
		Expect(host.BMC.Boots()).To(HaveLen(1))
		l.StartDelete(o.Owner)
		l.Eventually(service.InfraEnvs).Should(BeEmpty())
		restart("the cluster is being deleted")
		expectNothingLeft(o)
	})
})

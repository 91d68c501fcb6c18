//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/guest"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/sandbox"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc"
	server "github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc/guest"
)

var bootID = regexp.MustCompile(guest.BootID + `\S+`)

var _ = It("moves a lab from the embedded plane to a real cluster and back, and the lab notices nothing", Label("move"), SpecTimeout(45*time.Minute), func(ctx SpecContext) {
	user := unpackRelease(ctx)
	cluster := user.startManagementCluster(ctx)
	homeMedia, awayMedia := sandbox.Address+":8080", cluster.Address+mediaNodePort
	plane, err := rig.StartPlane(ctx, user.bin, rig.WithKubeadm, func(p *rig.Plane) { p.ManagerFlags = []string{"--media-bind-address", homeMedia} })
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(plane.Stop)
	target, err := rig.Attach(cluster.Kubeconfig(), user.bin)
	Expect(err).NotTo(HaveOccurred())
	home := plane.NewLab(GinkgoTB())
	home.SetDefaultEventuallyTimeout(10 * time.Minute)
	away := home.On(target)
	move := func(from, to *rig.Lab) {
		mustRun(user.command(ctx, "clusterctl", "move", "--config", user.config, "--namespace", home.Namespace,
			"--kubeconfig", from.Kubeconfig(), "--to-kubeconfig", to.Kubeconfig()))
	}

	By("building two clusters that share a hypervisor and a network")
	daemon := home.Daemon("hv1", true)
	hypervisor, network := home.SSHHypervisor("hv1", daemon), home.Network("lab", "hv1")
	home.WaitReady(network)
	hardware, err := server.New(server.Options{Socket: daemon.Socket(), Name: "rack-server", Bridge: string(network.Status.Bridge)})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(hardware.Close)
	host := home.Host("r750", bmc.Options{
		Profile: bmc.IDRAC9(), Machine: hardware, Hardware: hardware.Hardware(), Listener: listenInLab(),
		Media: bmc.MediaOptions{Allow: []netip.Prefix{netip.MustParsePrefix(sandbox.Address + "/32")}},
	})
	spare := home.Host("spare", bmc.Options{Hardware: bmc.Hardware{Serial: "SPARE"}, Listener: listenInLab()}, func(h *rig.Host) { h.Spec.Usage = infrav1.HostMaintenance })
	// Both managers can reach the real cluster, so that has the Nodes.
	home.HostWorkloadOn(target, "one")
	home.HostWorkloadOn(target, "two")
	one, two := home.Cluster("one", "lab"), home.Cluster("two", "lab")
	tiny := serveInLab(guest.TinyAMD64)
	vms := []*rig.Machine{home.Machine("one-0", one, tiny, rig.ControlPlane), home.Machine("two-0", two, tiny, rig.ControlPlane)}
	metal := home.Machine("metal", one, serveInLab(guest.LiveAMD64), rig.OnHost, rig.ISO(`{"ignition":{"version":"3.3.0"}}`))
	machines := append([]*rig.Machine{metal}, vms...)
	// No VM uses this image, so only the template keeps it on the hypervisor.
	staged := &infrav1.HostlabMachineTemplate{ObjectMeta: home.Meta("staged")}
	staged.Spec.Template.Spec = rig.VMSpec(serveContentInLab(rig.IdleDisk(1 << 20)))
	home.Create(staged)
	for _, m := range machines {
		home.WaitReady(m.HostlabMachine)
		away.RegisterNode(m.HostlabMachine)
	}
	Eventually(ctx, hardware.SerialLog).Should(ContainSubstring(guest.Done))
	Eventually(ctx, host.BMC.Override).Should(HaveField("Target", "Hdd"))
	isoURL := host.BMC.Mounted()

	objects := func(l *rig.Lab) []string {
		out, err := home.Run(ctx, nil, "", "kubectl", "get", "--kubeconfig", l.Kubeconfig(), "-n", l.Namespace, "-o", "name",
			"clusters,machines,hostlabclusters,hostlabmachines,hostlabmachinetemplates,hostlabhypervisors,hostlabhosts,hostlabnetworks,ipaddresses.ipam.cluster.x-k8s.io,secrets")
		Expect(err).NotTo(HaveOccurred())
		return strings.Fields(out)
	}
	// observe waits until a plane has taken the lab in hand, and describes all that a move must not change.
	observe := func(l *rig.Lab) map[string][]string {
		l.WaitRunning(machines...)
		l.WaitReady(hypervisor, network, host.HostlabHost, spare.HostlabHost, staged, one.HostlabCluster, two.HostlabCluster)
		serial, err := hardware.SerialLog()
		Expect(err).NotTo(HaveOccurred())
		facts := map[string][]string{
			"objects":   objects(l),
			"endpoints": {one.Spec.ControlPlaneEndpoint.String(), two.Spec.ControlPlaneEndpoint.String()},
			"domains":   {daemon.Run("list", "--all")},
			"volumes":   {daemon.Shell("ls", "--inode", hypervisor.Spec.StoragePool.Path)},
			"network":   {daemon.Run("net-dumpxml", "hostlab."+l.Namespace+".lab"), daemon.Run("net-dumpxml", "--inactive", "hostlab."+l.Namespace+".lab")},
			"metal":     slices.Concat(bootID.FindAllString(serial, -1), metal.IPs(), []string{metal.Spec.ProviderID}),
		}
		for _, m := range vms {
			facts[m.Name] = slices.Concat(bootID.FindAllString(l.Console(m), -1), m.IPs(), []string{m.Spec.ProviderID})
		}
		for _, h := range []*rig.Host{host, spare} {
			changes := slices.DeleteFunc(h.BMC.Requests(), func(r bmc.Request) bool { return r.Method == http.MethodGet || strings.Contains(r.Path, "Sessions") })
			facts[h.Name] = []string{fmt.Sprintf("power %s, %d boots, %d changes, %d failed logins", h.BMC.Power(), len(h.BMC.Boots()), len(changes), h.BMC.FailedLogins())}
		}
		for _, name := range []string{"one-0", "two-0", "metal", "r750", "spare"} {
			GinkgoWriter.Println(name, facts[name])
		}
		return facts
	}
	status := func(url string) (int, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodHead, url, nil)
		if err != nil {
			return 0, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, err
		}
		return response.StatusCode, response.Body.Close()
	}
	before := observe(home)
	for _, m := range machines {
		Expect(before[m.Name]).To(HaveExactElements(HavePrefix(guest.BootID), HavePrefix("10."), HavePrefix(infrav1.ProviderIDPrefix)))
	}

	By("moving away, to a manager with another media URL")
	move(home, away)
	Expect(objects(home)).To(BeEmpty())
	Expect(observe(away)).To(Equal(before))
	away.WaitCondition(metal.HostlabMachine, infrav1.MediaURLCurrentCondition, infrav1.MediaURLChangedReason, homeMedia, awayMedia)
	Eventually(ctx, status).WithArguments(strings.Replace(isoURL, homeMedia, awayMedia, 1)).Should(Equal(http.StatusOK), "the media key should have moved")
	Expect(status(isoURL)).To(Equal(http.StatusNotFound))

	By("moving back")
	move(away, home)
	Expect(objects(away)).To(BeEmpty())
	Expect(observe(home)).To(Equal(before))
	Eventually(ctx, status).WithArguments(isoURL).Should(Equal(http.StatusOK))
	Expect(conditions.Has(metal.HostlabMachine, infrav1.MediaURLCurrentCondition)).To(BeFalse())

	Expect(cluster.PodLog(providerNamespace)).NotTo(ContainSubstring("is forbidden"))

	By("deleting the clusters, which the plane still owns")
	home.Delete(&clusterv1.Cluster{ObjectMeta: home.Meta("one")}, &clusterv1.Cluster{ObjectMeta: home.Meta("two")})
	Expect(daemon.Domains()).NotTo(ContainElement(HaveSuffix("-0")))
	Expect(host.BMC.Power()).To(Equal(bmc.Off))
	Expect(objects(home)).NotTo(ContainElement(HavePrefix("ipaddress")))
})

package controllers_test

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/iso/isotest"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/assisted"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/assisted/agent"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc"
)

// resolve asks the network's own DNS server.
func (l lab) resolve(name string) ([]string, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(l.Address(1), "53"))
	}}
	addresses, err := resolver.LookupNetIP(l.Context(), "ip4", name+".")
	var texts []string
	for _, address := range addresses {
		texts = append(texts, address.Unmap().String())
	}
	return texts, err
}

// cd returns what a VM sees in one of its drives.
func (l lab) cd(m *rig.Machine, volume string) []byte {
	l.Get(m.HostlabMachine)
	l.daemon.Shell("qemu-img", "convert", "-U", "-O", "raw", poolPath+"/hostlab-"+strings.TrimPrefix(m.Spec.ProviderID, infrav1.ProviderIDPrefix)+"-"+volume, "/run/cd.iso")
	content, err := os.ReadFile(l.daemon.Path("/run/cd.iso"))
	l.Expect(err).NotTo(HaveOccurred())
	return content
}

func TestOpenShiftIsInstalledByTheHostedServiceAndGrowsAfterItHasForgotten(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	token, isos := rand.Text(), l.InertISOs()
	service := assisted.New(t, assisted.Options{ISOs: isos, OfflineToken: token, Programs: plane.Programs()})
	service.LoseAnswer("POST /clusters")
	l.Secret("token", map[string]string{"token.txt": token + "\r\n"})
	l.Create(&corev1.ConfigMap{ObjectMeta: l.Meta("extra"), Data: map[string]string{"50-a.yaml": "kind: Namespace\n"}})
	o := l.OpenShift("ocp", "lab", service, func(spec *infrav1.OpenShift) {
		spec.Service.CredentialsRef.Name, spec.IngressAddress = "token", infrav1.IP(l.Address(3))
		spec.Manifests = []infrav1.ManifestSource{{LocalReference: infrav1.LocalReference{Name: "extra"}}}
		spec.Proxy = infrav1.Proxy{HTTP: "http://proxy.test:3128", NoProxy: []string{".test", "10.0.0.0/8"}}
		spec.SSHAuthorizedKeys = []string{"ssh-ed25519 AAAA me\n", "# none"}
	})
	l.Host("r750", bmc.Options{}, func(h *rig.Host) { h.Spec.RootDevice.Serial = "ROOT" })
	masters := []*rig.Machine{o.Master("m0"), o.Master("m1"), o.Master("m2", rig.OnHost)}
	arm := l.Host("altra", bmc.Options{Hardware: bmc.Hardware{Architecture: "arm64"}})
	worker := o.Worker("w0", rig.OnHost, func(m *rig.Machine) { m.Spec.Architecture = infrav1.ArchitectureARM64 })

	// One master is too small, and the server has a disk that is not for us.
	o.StandIn(masters[0], assisted.Hardware{})
	o.StandIn(masters[1], assisted.Hardware{Resources: assisted.Resources{CPUs: 2}})
	o.StandIn(masters[2], assisted.Hardware{Disks: []agent.Disk{
		{ID: "/dev/sda", Serial: "DATA", DriveType: "HDD", SizeBytes: 200e9, Bootable: true},
		{ID: "/dev/sdb", Serial: "ROOT", DriveType: "SSD", SizeBytes: 400e9, Bootable: true},
	}})
	l.WaitReason(masters[1].HostlabMachine, infrav1.ValidationsFailingReason, "has-cpu-cores-for-role", "found only 2")
	l.WaitReason(o.HostlabCluster, infrav1.ValidationsFailingReason, "host m1: has-cpu-cores-for-role")
	l.WaitReason(worker.HostlabMachine, infrav1.WaitingForOpenShiftReason)
	l.Expect(arm.BMC.Boots()).To(BeEmpty())
	api := o.Spec.ControlPlaneEndpoint.Host
	for name, address := range map[string]string{"api": api, "api-int": api, "any.apps": l.Address(3)} {
		l.Eventually(l.resolve).WithArguments(name + ".ocp.lab.internal").Should(ConsistOf(address))
	}
	l.Expect(l.Hostlabctl(t.Context(), "dns", "-n", l.Namespace, "ocp", "--format=zone")).To(ContainSubstring("*.apps.ocp.lab.internal. IN A " + l.Address(3)))

	// Each VM has its own Ignition over the one base, which is the service's ISO as it was before any went in.
	base, err := os.ReadFile(isos[assisted.AMD64])
	l.Expect(err).NotTo(HaveOccurred())
	l.Expect(service.Counts().ImageBytes).To(BeEquivalentTo(len(base)))
	l.Expect(l.files()).To(ContainElement(HaveSuffix(".iso.complete")))
	for _, m := range masters[:2] {
		config, err := agent.ParseIgnition([]byte(isotest.Unpack(t, isotest.File(t, l.cd(m, "cd.qcow2"), "images/ignition.img"), "config.ign")))
		l.Expect(config, err).To(HaveField("InfraEnvID", string(m.Spec.Installation.InfraEnvID)))
		l.Expect(m.Spec.Image.Checksum).To(Equal(rig.Checksum(base)))
		defer expectNowhere(l.Lab, config.Token)
	}

	l.Edit(o.HostlabCluster, func() { o.Spec.OpenShift.NTPServers = []string{"a.test", "b.test"} })
	l.Eventually(service.Clusters).Should(ConsistOf(HaveField("NTPSource", "a.test,b.test")))
	service.ExpireAccessTokens()
	release := service.HoldHost("m0", agent.Writing)
	service.SetMinimums(&assisted.Resources{})
	l.WaitReason(masters[0].HostlabMachine, infrav1.InstallingReason, "Writing image to disk, 42%")
	l.WaitReason(o.HostlabCluster, infrav1.InstallingReason, "installing, ", "%")
	release()
	l.WaitReady(o.HostlabCluster)
	o.WaitRunning(masters...)
	installed := service.Clusters()[0]
	l.Expect(installed).To(And(
		HaveField("Manifests", Equal(map[string]string{"openshift/50-a.yaml": "kind: Namespace\n"})), HaveField("Architecture", assisted.Multi),
		HaveField("NoProxy", ".test,10.0.0.0/8"), HaveField("SSHPublicKey", "ssh-ed25519 AAAA me"), HaveField("APIVIPs", ConsistOf(assisted.VIP{IP: api}))))
	l.Expect(o.Host("m2")).To(And(HaveField("DiskID", "/dev/sdb"), HaveField("SkippedDisks", "/dev/sda")))

	kubeconfig, password := &corev1.Secret{ObjectMeta: l.Meta("ocp-kubeconfig")}, &corev1.Secret{ObjectMeta: l.Meta("ocp-kubeadmin-password")}
	l.Get(kubeconfig)
	l.Get(password)
	l.Expect(kubeconfig.Type).To(Equal(clusterv1.ClusterSecretType))
	l.Expect(string(password.Data["value"])).To(Equal(installed.Password))
	l.Expect(clientcmd.RESTConfigFromKubeConfig(kubeconfig.Data["value"])).To(And(
		HaveField("Host", "https://"+api+":6443"), HaveField("TLSClientConfig.ServerName", "api.ocp.lab.internal")))

	// The worker has booted for a cluster that the service then forgets, and so is tried again with the imported one.
	l.WaitReason(worker.HostlabMachine, infrav1.WaitingForDiscoveryReason)
	service.Forget(installed.ID)
	l.Eventually(func() int32 { l.Get(worker.HostlabMachine); return worker.Spec.Installation.Retries }).Should(BeEquivalentTo(1))
	forged := o.Forge(worker)
	o.StandIn(worker, assisted.Hardware{Architecture: assisted.ARM64})
	o.WaitRunning(worker)
	l.Expect(forged()).To(BeEmpty())
	l.Expect(service.Workload("ocp").Client.CertificatesV1().CertificateSigningRequests().List(t.Context(), metav1.ListOptions{})).To(
		HaveField("Items", ConsistOf(HaveField("Status.Conditions", HaveLen(1)), HaveField("Status.Conditions", HaveLen(1)), Not(BeNil()), Not(BeNil()), Not(BeNil()))))
	l.Expect(service.Clusters()).To(ConsistOf(HaveField("OpenShiftClusterID", installed.OpenShiftClusterID)))
	l.Eventually(arm.BMC.Mounts).Should(BeEmpty())

	l.Delete(worker.Owner)
	l.Expect(service.InfraEnvs()).To(BeEmpty())
	for _, secret := range []string{token, installed.Password, "dXNlcjpwYXNzd29yZA", "bytoken"} {
		expectNowhere(l.Lab, secret)
	}
	l.Delete(o.Owner)
	l.Expect(service.Clusters()).To(BeEmpty())
	l.Expect(service.Counts()).To(And(HaveField("ClustersCreated", 1), HaveField("ClustersImported", 1), HaveField("ClusterInstalls", 1), HaveField("HostInstalls", 1)))
	l.Eventually(func() []string { found, _ := l.resolve("api.ocp.lab.internal"); return found }).Should(BeEmpty())
}

func TestASingleNodeTakesOnlyItsOwnHostAndADeletionCancelsItsInstallation(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	service := assisted.New(t, assisted.Options{ISOs: l.InertISOs()})
	o := l.OpenShift("sno", "lab", service, func(spec *infrav1.OpenShift) {
		spec.ControlPlaneCount, spec.Version, spec.MaxRetries = 1, "4.2", new(int32(0))
	})
	l.WaitReason(o.HostlabCluster, infrav1.AssistedRefusedReason, `version "4.2" is not supported`)
	l.Edit(o.HostlabCluster, func() { o.Spec.OpenShift.Version = "4.20" })

	m := o.Master("node")
	stranger := o.StandIn(m, assisted.Hardware{MAC: "02:00:00:00:00:99"})
	l.WaitReason(m.HostlabMachine, infrav1.UnexpectedHostReason, "02:00:00:00:00:99")
	l.Edit(o.HostlabCluster, func() { o.Spec.OpenShift.HostTimeoutSeconds = 1 })
	l.WaitReason(m.HostlabMachine, infrav1.InstallFailedReason, "attempt 1 of 1", "did not register within 1s")
	l.Expect(service.Hosts()).To(ConsistOf(HaveField("Name", "")))
	stranger.PowerOff()

	service.HoldHost("node", agent.Writing)
	l.Edit(o.HostlabCluster, func() { o.Spec.OpenShift.MaxRetries, o.Spec.OpenShift.HostTimeoutSeconds = new(int32(1)), 600 })
	o.StandIn(m, assisted.Hardware{})
	l.WaitReason(m.HostlabMachine, infrav1.InstallingReason, "Writing image to disk")
	l.Get(o.HostlabCluster)
	l.Expect(m.IPs()).To(ConsistOf(o.Spec.ControlPlaneEndpoint.Host))
	l.Expect(l.resolve("console.apps.sno.lab.internal")).To(Equal(m.IPs()))
	l.Expect(l.TryEdit(o.HostlabCluster, func() { o.Spec.OpenShift.BaseDomain = "other.test" })).To(MatchError(ContainSubstring("once the installation has begun")))
	l.WaitReason(o.Master("late").HostlabMachine, infrav1.NotSupportedReason, "cannot grow")

	l.Delete(o.Owner)
	l.Expect(service.Counts()).To(And(HaveField("ClustersCreated", 1), HaveField("Cancels", 1)))
	l.Expect(service.Clusters()).To(BeEmpty())
	l.Expect(service.InfraEnvs()).To(BeEmpty())
	l.Expect(l.daemon.Domains()).To(BeEmpty())
}

func TestAKickstartReachesItsInstallerAndAPortSignalsReadiness(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	const kickstart = "text\nreboot\n"
	l.Secret("ks", map[string]string{"microshift.ks": "\ufeff" + strings.ReplaceAll(kickstart, "\n", "\r\n")})
	// This stands for the installed system, once the sandbox is given the machine's address.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", ":0")
	l.Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	create := func(name string, files map[string]string, changes ...func(*rig.Machine)) *rig.Machine {
		content := isotest.Build(t, files)
		return l.Machine(name, l.cluster, l.Serve(content, rig.Content(content)), append(changes, func(m *rig.Machine) {
			m.Bootstrap["value"], m.Spec.ReadinessPort = "", int32(listener.Addr().(*net.TCPAddr).Port)
			m.Spec.Image.Format, m.Spec.Image.Lifecycle, m.Spec.Image.KickstartSecretName = infrav1.ImageFormatISO, infrav1.ImageSelfInstalling, "ks"
		})...)
	}
	plain := map[string]string{"images/install.img": "installer"}
	h := l.Host("server", bmc.Options{Media: bmc.MediaOptions{KeepBytes: true}})
	vm, refused := create("vm", plain), create("refused", plain, rig.OnHost)
	l.WaitReason(vm.HostlabMachine, infrav1.WaitingForPortReason)
	l.Expect(vm.Status.Ready).To(BeTrue())
	drive := l.cd(vm, "kickstart.iso")
	l.Expect(string(drive[0x8028:])).To(HavePrefix("OEMDRV "))
	l.Expect(string(isotest.File(t, drive, "ks.cfg"))).To(Equal(kickstart))
	l.WaitReason(refused.HostlabMachine, infrav1.InvalidBootstrapDataReason, "mkksiso")
	l.Delete(refused.Owner)

	server := create("server", map[string]string{"osbuild.ks": strings.Repeat("#", 20)}, rig.OnHost)
	l.WaitReason(server.HostlabMachine, infrav1.WaitingForPortReason)
	l.Expect(string(isotest.File(t, h.BMC.Boots()[0].Bytes, "osbuild.ks"))).To(Equal(kickstart + strings.Repeat("\n", 8)))
	l.Expect(h.BMC.Mounts()).NotTo(BeEmpty())
	l.daemon.Shell("ip", "address", "add", server.IPs()[0]+"/32", "dev", "lo")
	l.WaitReady(server.HostlabMachine)
	l.Expect(h.BMC.Mounts()).To(BeEmpty())
}

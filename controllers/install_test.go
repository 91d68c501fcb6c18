package controllers_test

import (
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/agenttest"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc"
)

// installLab has one host. Whenever that boots an ISO, the real agent runs on a folder, with files for disks.
type installLab struct {
	serverLab
	host        *rig.Host
	server      *rig.Agent
	root, decoy agenttest.Disk
	image       infrav1.Image
}

func newInstallLab(t *testing.T, changes ...func(*rig.Host)) *installLab {
	l := &installLab{serverLab: newServerLab(t)}
	content := agenttest.Image(t, "gpt")
	l.image = l.Serve(content, rig.Content(content))
	l.server = l.Agent("SN-" + l.Namespace)
	l.decoy, l.root = l.server.AddDisk("sda", agenttest.RAID, "DECOY", 45), l.server.AddDisk("sdb", agenttest.SATA, "ROOT", 44)
	l.host = l.Host("server", l.server.Behind(bmc.Options{}), changes...)
	l.WaitReady(l.host.HostlabHost)
	return l
}

func secretOf(name string) string { return "the secret of " + name }

func (l *installLab) machine(name string, changes ...func(*rig.Machine)) *rig.Machine {
	return l.Machine(name, l.cluster, l.image, append(changes, rig.OnHost, script("# "+secretOf(name)))...)
}

func (l *installLab) actions() []string { return l.server.Said(`started (\w+)`) }

func (l *installLab) sources() (sources []bmc.Source) {
	for _, boot := range l.host.BMC.Boots() {
		sources = append(sources, boot.Source)
	}
	return sources
}

func (l *installLab) state() infrav1.HostState {
	l.Get(l.host.HostlabHost)
	return l.host.Spec.Provisioning.State
}

func TestAHostIsCleanedOnceBeforeItsFirstUseAndOnceBetweenUses(t *testing.T) {
	t.Parallel()
	l := newInstallLab(t)
	l.Expect(writes(l.host)).To(BeEmpty(), "enrolling only reads")

	first := l.machine("first")
	l.WaitReady(first.HostlabMachine)
	l.Expect(l.actions()).To(Equal([]string{"Metadata", "Install"}))
	l.Expect(l.sources()).To(Equal([]bmc.Source{bmc.VirtualCD, bmc.Disk}))
	l.Expect(l.root.Holds(secretOf("first"))).To(BeTrue())
	l.Expect(l.state()).To(Equal(infrav1.HostProvisioned))
	l.Eventually(func() *infrav1.Hardware { l.Get(l.host.HostlabHost); return l.host.Status.Hardware }).Should(And(
		HaveField("Disks", ConsistOf(HaveField("Transport", "SCSI"), And(HaveField("Transport", "SATA"), HaveField("Serial", "ROOT")))),
		HaveField("NICs", ContainElement(infrav1.HostNIC{MACAddress: "02:00:00:00:00:99"}))))

	// Neither the loss of the status nor today's spec changes what is cleaned, and how.
	l.Eventually(func() error {
		l.Get(l.host.HostlabHost)
		l.host.Status = infrav1.HostlabHostStatus{}
		return l.Client.Status().Update(t.Context(), l.host.HostlabHost)
	}).Should(Succeed())
	l.Edit(l.host.HostlabHost, func() { l.host.Spec.Cleaning, l.host.Spec.RootDevice.Serial = infrav1.CleaningDisabled, "DECOY" })
	l.Delete(first.Owner)
	l.Expect(l.state()).To(Equal(infrav1.HostClean))
	l.Expect(l.host.BMC.Power()).To(Equal(bmc.Off))
	l.Expect(l.root.Holds(secretOf("first"))).To(BeFalse())
	l.Expect(l.server.Said(`address (\S+)`)).To(Equal([]string{first.IPs()[0] + "/24", first.IPs()[0] + "/24"}))

	l.Edit(l.host.HostlabHost, func() { l.host.Spec.Cleaning, l.host.Spec.RootDevice = infrav1.CleaningMetadata, infrav1.RootDevice{} })
	l.WaitReady(l.machine("second").HostlabMachine)
	l.Expect(l.actions()).To(Equal([]string{"Metadata", "Install", "Metadata", "Install"}))
	l.Expect(l.decoy.Untouched()).To(BeTrue())
	for _, token := range l.server.Said(`token (\S+)`) {
		expectNowhere(l.Lab, token)
	}
}

func TestNothingIsWrittenUntilTheServerAndTheDiskAreCertain(t *testing.T) {
	t.Parallel()
	l := newInstallLab(t, func(h *rig.Host) { h.Spec.RootDevice.MaxSizeGiB, h.Spec.Cleaning = 1, infrav1.CleaningDisabled })
	l.Expect(l.TryEdit(l.host.HostlabHost, func() { l.host.Spec.RootDevice.Path = "/dev/sda" })).To(MatchError(ContainSubstring("another disk at each boot")))
	arm := l.machine("arm", func(m *rig.Machine) { m.Spec.Architecture = infrav1.ArchitectureARM64 })
	l.WaitReason(arm.HostlabMachine, infrav1.NoDiscoveryISOReason, "discovery-arm64.iso", "make discovery-iso")

	l.server.Write("sys/class/dmi/id/product_serial", "ANOTHER")
	m := l.machine("m")
	l.WaitReason(m.HostlabMachine, infrav1.WrongSystemReason, "ANOTHER")
	l.server.Write("sys/class/dmi/id/product_serial", l.host.BMC.Hardware().Serial)
	l.server.AddDisk("sdc", agenttest.USB, "STICK", 1)
	l.WaitReason(m.HostlabMachine, infrav1.NoRootDiskReason, "match 2 local disks", "DECOY (45 MiB", "ROOT (44 MiB")
	l.Expect(l.root.Untouched()).To(BeTrue())
	l.Expect(l.decoy.Untouched()).To(BeTrue())

	l.Edit(l.host.HostlabHost, func() { l.host.Spec.RootDevice.Serial = "DECOY" })
	l.WaitReady(m.HostlabMachine)
	l.Delete(m.Owner)
	l.Expect(l.state()).To(Equal(infrav1.HostReleased))
	l.Expect(l.actions()).To(Equal([]string{"Install"}))
	l.Expect(l.sources()).To(Equal([]bmc.Source{bmc.VirtualCD, bmc.Disk}))
	l.Expect(l.decoy.Holds(secretOf("m"))).To(BeTrue())
	l.Expect(l.root.Untouched()).To(BeTrue())

	// This is how the host looks to a plane that never heard of that install.
	l.Edit(l.host.HostlabHost, func() {
		l.host.Spec.Provisioning, l.host.Spec.Cleaning = infrav1.Provisioning{}, infrav1.CleaningFull
	})
	next, stamp := l.machine("next"), m.Spec.ProviderID[len(infrav1.ProviderIDPrefix):]
	l.WaitReason(next.HostlabMachine, infrav1.UnexpectedStampReason, infrav1.ConfirmWipeAnnotation+"="+stamp)
	l.Expect(l.actions()).To(HaveLen(1))
	l.Edit(l.host.HostlabHost, func() { l.host.Annotations = map[string]string{infrav1.ConfirmWipeAnnotation: stamp} })
	l.WaitReady(next.HostlabMachine)
	l.Expect(l.actions()).To(Equal([]string{"Install", "Full", "Install"}))
	l.Expect(l.decoy.Holds("old data")).To(BeFalse())
	l.Get(l.host.HostlabHost)
	l.Eventually(func() map[string]string { l.Get(l.host.HostlabHost); return l.host.Annotations }).Should(BeEmpty())
}

func TestABackupFromBeforeTheInstallDoesNotRepeatIt(t *testing.T) {
	t.Parallel()
	l := newInstallLab(t)
	m := l.machine("m")
	l.WaitReady(m.HostlabMachine)

	restored := &infrav1.HostlabMachine{ObjectMeta: l.Meta(m.Name), Spec: m.Spec}
	restored.Labels, restored.OwnerReferences, restored.Spec.Placement = m.Labels, m.OwnerReferences, infrav1.Placement{Host: l.host.Name}
	l.Edit(m.HostlabMachine, func() {
		m.Annotations, m.Finalizers = map[string]string{clusterctlv1.DeleteForMoveAnnotation: ""}, nil
	})
	l.Edit(l.cluster.Owner, func() { l.cluster.Owner.Spec.Paused = new(true) })
	l.WaitCondition(m.Owner, clusterv1.PausedCondition, clusterv1.PausedReason)
	l.Delete(m.HostlabMachine)
	l.Edit(l.host.HostlabHost, func() { l.host.Spec.Provisioning.State, l.host.Spec.Provisioning.StampID = infrav1.HostCleaning, "" })
	l.Create(restored)
	l.Edit(l.cluster.Owner, func() { l.cluster.Owner.Spec.Paused = nil })
	l.WaitReady(restored)
	l.Expect(l.state()).To(Equal(infrav1.HostProvisioned))
	l.Expect(l.actions()).To(Equal([]string{"Metadata", "Install"}))
}

func TestAFailedCleaningKeepsTheHostAndIsTriedAgainLater(t *testing.T) {
	t.Parallel()
	l := newInstallLab(t)
	m := l.machine("m")
	l.WaitReady(m.HostlabMachine)

	// A read-only mount refuses even root. The test has a mount namespace of its own.
	disk := string(l.root)
	l.Expect(unix.Mount(disk, disk, "", unix.MS_BIND, "")).To(Succeed())
	mend := sync.OnceFunc(func() { l.Expect(unix.Unmount(disk, unix.MNT_DETACH)).To(Succeed()) })
	t.Cleanup(mend)
	l.Expect(unix.Mount("", disk, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")).To(Succeed())
	l.StartDelete(m.Owner)
	l.WaitReason(m.HostlabMachine, infrav1.CleaningFailedReason, "disk ROOT", "again after 10s")
	mend()
	l.Poke(m.HostlabMachine)
	l.Consistently(l.consumer, "1s").WithArguments(l.host).Should(Equal("m"))
	l.Expect(l.server.Said(`failed (\w+)`)).To(HaveLen(1))

	l.Delete(m.Owner)
	l.Expect(l.state()).To(Equal(infrav1.HostClean))
	l.Expect(l.root.Holds(secretOf("m"))).To(BeFalse())
	l.Expect(l.sources()).To(Equal([]bmc.Source{bmc.VirtualCD, bmc.Disk, bmc.VirtualCD}))
}

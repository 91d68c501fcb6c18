package trial

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/onsi/gomega"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
)

// ImagesDir is the default place of pools on a hypervisor.
const ImagesDir = "/var/lib/libvirt/images"

// vm reads the hypervisor's files, which answer also while its daemon is down.
type vm struct {
	lab    *rig.Lab
	daemon rig.Daemon
	image  infrav1.Image
	// starts is how often QEMU had been started when the machine became Ready.
	starts int
}

// VM is a slot for VMs whose guests idle at once.
func VM(l *rig.Lab, daemon rig.Daemon) *Slot {
	return &Slot{lab: l, backend: &vm{lab: l, daemon: daemon, image: l.IdleImage()}}
}

// Starts counts how often libvirt has started QEMU for a domain.
func Starts(l *rig.Lab, daemon rig.Daemon, name string) int {
	log, err := os.ReadFile(daemon.Path("/var/log/libvirt/qemu/" + name + ".log"))
	l.Expect(err).NotTo(gomega.HaveOccurred())
	return strings.Count(string(log), "starting up libvirt version")
}

func (v *vm) prepare(m *rig.Machine, _ string) { m.Spec.Image = v.image }

func (v *vm) tokens() []string { return nil }

func (v *vm) running(m *rig.Machine, _ string) {
	v.lab.Expect(v.mentions("/etc/libvirt/qemu/*.xml", `name="`+m.Name+`"`)).To(gomega.HaveLen(1), "the domains of %s", m.Name)
	v.lab.Expect(v.mentions("/proc/*/cmdline", "guest="+m.Name+",")).To(gomega.HaveLen(1), "the QEMUs of %s", m.Name)
	v.lab.Expect(v.volumes(m)).To(gomega.ConsistOf(gomega.HaveSuffix("system.qcow2"), gomega.HaveSuffix("seed.iso"), gomega.HaveSuffix("serial.log")))
	v.lab.Expect(v.reservations(m)).To(gomega.HaveLen(2), "the reservation of %s should be served and saved", m.Name)
	v.starts = Starts(v.lab, v.daemon, m.Name)
}

func (v *vm) gone(m *rig.Machine, _ string) {
	v.lab.Expect(Starts(v.lab, v.daemon, m.Name)).To(gomega.Equal(v.starts), "%s was started again", m.Name)
	v.lab.Expect(v.mentions("/etc/libvirt/qemu/*.xml", `name="`+m.Name+`"`)).To(gomega.BeEmpty(), "the domains of %s", m.Name)
	v.lab.Expect(v.mentions("/proc/*/cmdline", "guest="+m.Name+",")).To(gomega.BeEmpty(), "the QEMUs of %s", m.Name)
	v.lab.Expect(v.volumes(m)).To(gomega.BeEmpty(), "the volumes of %s", m.Name)
	v.lab.Expect(v.reservations(m)).To(gomega.BeEmpty(), "the DHCP entries of %s", m.Name)
}

func (v *vm) volumes(m *rig.Machine) []string {
	return glob(v.lab, v.daemon, ImagesDir+"/*/*"+idOf(m)+"*")
}

func (v *vm) reservations(m *rig.Machine) []string {
	entry := "name='" + m.Name + "'"
	return slices.Concat(v.mentions("/etc/libvirt/qemu/networks/*.xml", entry), v.mentions("/run/libvirt/network/*.xml", entry),
		v.mentions("/var/lib/libvirt/dnsmasq/*.hosts/*", ","+m.Name+"\n"))
}

// mentions returns the files that hold text.
func (v *vm) mentions(pattern, text string) (files []string) {
	for _, file := range glob(v.lab, v.daemon, pattern) {
		if content, _ := os.ReadFile(file); strings.Contains(string(content), text) { // Others' files come and go.
			files = append(files, file)
		}
	}
	return files
}

func glob(l *rig.Lab, daemon rig.Daemon, pattern string) []string {
	files, err := filepath.Glob(daemon.Path(pattern))
	l.Expect(err).NotTo(gomega.HaveOccurred())
	return files
}

// Share gives a hypervisor the things of its other users: a running VM, another plane's VM and volume, a network
// and a pool at dir. It returns a check that these are as they were, and that there is nothing else.
func Share(l *rig.Lab, daemon rig.Daemon, dir string) (check func()) {
	define := func(command, document string) {
		const path = "/run/foreign.xml"
		l.Expect(os.WriteFile(daemon.Path(path), []byte(document), 0o600)).To(gomega.Succeed())
		daemon.Run(command, path)
	}
	const domain = `<domain type="qemu"><name>%s</name><memory unit="MiB">16</memory><os><type arch="x86_64">hvm</type></os>%s</domain>`
	id := uuid.NewString()
	define("define", fmt.Sprintf(domain, "theirs", ""))
	define("define", fmt.Sprintf(domain, "other-plane", fmt.Sprintf(
		`<uuid>%s</uuid><metadata><o:owner xmlns:o="urn:hostlab:owner:1" id="%[1]s" kind="HostlabMachine" namespace="%s" name="other-plane"/></metadata>`, id, l.Namespace)))
	define("net-define", `<network><name>theirs</name><bridge name="theirs0"/></network>`)
	daemon.Run("start", "--paused", "theirs")
	daemon.Run("net-start", "theirs")
	daemon.Run("pool-define-as", "theirs", "dir", "--target", dir)
	daemon.Run("pool-start", "--build", "theirs")
	daemon.Run("vol-create-as", "theirs", "hostlab-"+id+"-system.qcow2", "1M")
	daemon.Run("vol-create-as", "theirs", "notes", "1M")

	state := func() []string {
		return append(glob(l, daemon, ImagesDir+"/*/*"),
			daemon.Run("list", "--all"), daemon.Run("net-list", "--all"), daemon.Run("pool-list", "--all", "--name"),
			daemon.Run("dumpxml", "--inactive", "theirs"), daemon.Run("dumpxml", "other-plane"), daemon.Run("net-dumpxml", "theirs"))
	}
	before := state()
	return func() { l.Expect(state()).To(gomega.Equal(before), "the hypervisor should be as it was") }
}

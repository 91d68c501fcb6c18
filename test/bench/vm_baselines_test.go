//go:build bench

package bench

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"testing"
	"time"

	golibvirt "github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"
	"github.com/onsi/gomega"
	"libvirt.org/go/libvirtxml"
)

// byHandDir has the baselines' files on the hypervisor, apart from hostlab's pool.
const byHandDir = "/var/lib/libvirt/images/by-hand"

// model is a domain that hostlab made.
type model struct {
	xml                 string
	base, seed, network string
}

func (v *vmLab) readModel(name string) model {
	document := v.daemon.Run("dumpxml", "--inactive", name)
	var domain libvirtxml.Domain
	v.Expect(domain.Unmarshal(document)).To(gomega.Succeed())
	return model{
		xml:     document,
		base:    domain.Devices.Disks[0].BackingStore.Source.File.File,
		seed:    domain.Devices.Disks[1].Source.File.File,
		network: domain.Devices.Interfaces[0].Source.Network.Network,
	}
}

// copied is the model under another name. Its seed and its XML are on the hypervisor before the clock starts.
type copied struct {
	libvirtxml.Domain
	xml                 string
	xmlFile, disk, seed string
}

func (v *vmLab) copyModel(name string) (c copied) {
	file := func(suffix string) string { return path.Join(byHandDir, name+suffix) }
	c.xmlFile, c.disk, c.seed = file(".xml"), file(".qcow2"), file(".iso")
	v.Expect(c.Unmarshal(v.model.xml)).To(gomega.Succeed())
	c.Name, c.UUID, c.Metadata, c.Devices.Interfaces[0].MAC = name, "", nil, nil
	c.Devices.Disks[0].Source.File.File, c.Devices.Disks[1].Source.File.File = c.disk, c.seed
	c.Devices.Serials[0].Log.File, c.Devices.Consoles = file(".log"), nil

	var err error
	c.xml, err = c.Marshal()
	v.Expect(err).NotTo(gomega.HaveOccurred())
	v.Expect(os.WriteFile(v.daemon.Path(c.xmlFile), []byte(c.xml), 0o644)).To(gomega.Succeed())
	v.daemon.Shell("cp", v.model.seed, c.seed)
	return c
}

// byHand times n copies of the model, each made by qemu-img and then start.
func (v *vmLab) byHand(n int, start func(copied) error) time.Duration {
	v.Expect(os.MkdirAll(v.daemon.Path(byHandDir), 0o755)).To(gomega.Succeed())
	names := v.names(n)
	var copies []copied
	for _, name := range names {
		copies = append(copies, v.copyModel(name))
	}
	took := v.timeStarts(names, func(i int) error {
		if err := v.run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", v.model.base, copies[i].disk, "2G"); err != nil {
			return err
		}
		return start(copies[i])
	})

	client, err := v.connect()
	v.Expect(err).NotTo(gomega.HaveOccurred())
	defer client.Disconnect() //nolint:errcheck // Nothing is left to send.
	for _, c := range copies {
		domain, err := client.DomainLookupByName(c.Name)
		v.Expect(err).NotTo(gomega.HaveOccurred())
		v.Expect(client.DomainDestroy(domain)).To(gomega.Succeed())
		v.Expect(client.DomainUndefine(domain)).To(gomega.Succeed())
		v.daemon.Shell("rm", "-f", c.xmlFile, c.disk, c.seed, c.Devices.Serials[0].Log.File)
	}
	return took
}

func (v *vmLab) virsh(c copied) error {
	if err := v.run("virsh", "--connect", "qemu:///system", "define", c.xmlFile); err != nil {
		return err
	}
	return v.run("virsh", "--connect", "qemu:///system", "start", c.Name)
}

// bareClient makes the two calls itself, on a connection of its own, and so starts no program.
func (v *vmLab) bareClient(c copied) error {
	client, err := v.connect()
	if err != nil {
		return err
	}
	defer client.Disconnect() //nolint:errcheck // Nothing is left to send.
	domain, err := client.DomainDefineXML(c.xml)
	if err != nil {
		return err
	}
	return client.DomainCreate(domain)
}

// virtInstall writes XML of its own, so it is given the model's devices and no others.
func (v *vmLab) virtInstall(c copied) error {
	return v.run("virt-install", "--connect", "qemu:///system", "--import", "--noautoconsole", "--osinfo", "linux2022",
		"--name", c.Name, "--virt-type", c.Type, "--machine", "q35",
		"--memory", strconv.Itoa(int(c.Memory.Value>>10)), "--vcpus", strconv.Itoa(int(c.VCPU.Value)),
		"--disk", c.disk+",format=qcow2,bus=virtio", "--disk", c.seed+",device=cdrom,bus=scsi",
		"--controller", "scsi,model=virtio-scsi", "--controller", "usb,model=none", "--memballoon", "none",
		"--network", "network="+v.model.network+",model=virtio", "--graphics", "none", "--video", "vga")
}

func (v *vmLab) run(program string, args ...string) error {
	if out, err := v.daemon.Command(v.Context(), program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("run %s: %w: %s", program, err, out)
	}
	return nil
}

func (v *vmLab) connect() (*golibvirt.Libvirt, error) {
	client := golibvirt.NewWithDialer(dialers.NewLocal(dialers.WithSocket(v.daemon.Socket())))
	return client, client.Connect()
}

// watchStarts is the one finishing line of all contenders.
func (v *vmLab) watchStarts(t *testing.T) <-chan string {
	client, err := v.connect()
	v.Expect(err).NotTo(gomega.HaveOccurred())
	events, err := client.LifecycleEvents(t.Context())
	v.Expect(err).NotTo(gomega.HaveOccurred())
	started := make(chan string, burstSize)
	go func() {
		for event := range events {
			if golibvirt.DomainEventType(event.Event) == golibvirt.DomainEventStarted {
				started <- event.Dom.Name
			}
		}
	}()
	return started
}

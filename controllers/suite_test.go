package controllers_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/sandbox"
)

const poolPath = "/var/lib/libvirt/images/hostlab"

var plane *rig.Plane

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than cores run at once.
	err := errors.Join(sandbox.Isolate(), flag.Set("test.parallel", "4"))
	if err == nil {
		plane, err = rig.StartPlane(context.Background(), "../bin")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer plane.Stop()
	m.Run()
}

// lab is the usual start: hypervisor hv1, managed network lab on it, and cluster one on that.
type lab struct {
	*rig.Lab
	daemon     rig.Daemon
	hypervisor *infrav1.HostlabHypervisor
	network    *infrav1.HostlabNetwork
	cluster    *rig.Cluster
}

func newLab(t *testing.T, changes ...func(*infrav1.HostlabNetwork)) lab {
	t.Helper()
	l := lab{Lab: plane.NewLab(t)}
	l.daemon = l.Daemon("hv1", false)
	l.hypervisor = l.Hypervisor("hv1", l.daemon.URI())
	l.network = l.Network("lab", "hv1", changes...)
	l.cluster = l.Cluster("one", "lab")
	l.WaitReady(l.hypervisor, l.network, l.cluster.HostlabCluster)
	return l
}

func (l lab) libvirtNetwork() string { return "hostlab." + l.Namespace + ".lab" }

// files lists the pool's directory itself, not libvirt's idea of it.
func files(l *rig.Lab, d rig.Daemon) []string {
	entries, err := os.ReadDir(d.Path(poolPath))
	if !errors.Is(err, fs.ErrNotExist) {
		l.Expect(err).NotTo(HaveOccurred())
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (l lab) files() []string { return files(l.Lab, l.daemon) }

// reservations returns the DHCP entries of the running network and of its stored definition, and its host files in the same form.
func (l lab) reservations() []string {
	files := l.daemon.Shell("find", "/var/lib/libvirt/dnsmasq", "-ignore_readdir_race", "-path", "*"+l.daemon.Run("net-uuid", l.libvirtNetwork())+".hosts/*",
		"-exec", "sed", "-E", `s|(.*),(.*),(.*)|<host mac='\1' name='\3' ip='\2'/>|`, "{}", ";")
	all := l.daemon.Run("net-dumpxml", l.libvirtNetwork()) + l.daemon.Run("net-dumpxml", "--inactive", l.libvirtNetwork()) + files
	return slices.DeleteFunc(regexp.MustCompile(`<host .*/>`).FindAllString(all, -1), func(entry string) bool {
		return strings.Contains(entry, "00:00:00:00:00:00") // It is part of the network.
	})
}

func (l lab) allocated() []string {
	var list ipamv1.IPAddressList
	l.Expect(l.Client.List(l.Context(), &list, client.InNamespace(l.Namespace))).To(Succeed())
	var addresses []string
	for _, address := range list.Items {
		addresses = append(addresses, address.Spec.Address)
	}
	return addresses
}

// foreignVM defines and starts a VM as another user of the hypervisor would.
func foreignVM(t *testing.T, d rig.Daemon, name string, memoryMiB int, devices string) {
	t.Helper()
	define(t, d, "define", fmt.Sprintf(`<domain type="qemu"><name>%s</name><memory unit="MiB">%d</memory>
		<os><type arch="x86_64">hvm</type></os><devices>%s</devices></domain>`, name, memoryMiB, devices))
	d.Run("start", "--paused", name)
}

func define(t *testing.T, d rig.Daemon, command, xml string) {
	t.Helper()
	const path = "/run/definition.xml"
	NewWithT(t).Expect(os.WriteFile(d.Path(path), []byte(xml), 0o600)).To(Succeed())
	d.Run(command, path)
}

func script(lines ...string) func(*rig.Machine) {
	return func(m *rig.Machine) { m.Bootstrap["value"] = "#!/bin/sh\n" + strings.Join(lines, "\n") + "\n" }
}

func interfaces(nics ...infrav1.Interface) func(*rig.Machine) {
	return func(m *rig.Machine) { m.Spec.Interfaces = nics }
}

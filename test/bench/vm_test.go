//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
)

const burstSize = 20

func TestVMStart(t *testing.T) {
	yields(t, "vm_start_vs_libvirt", "vm_start_vs_virt_install")
	v := newVMLab(t)
	seconds := interleave(t, 9,
		contender{"hostlab", v.fromBootstrapData},
		contender{"virsh", func() time.Duration { return v.byHand(1, v.virsh) }},
		contender{"virt-install", func() time.Duration { return v.byHand(1, v.virtInstall) }},
	)
	record(t, "vm_start_seconds", seconds[0], "s")
	record(t, "vm_start_vs_libvirt", seconds[0]/seconds[1], "ratio")
	record(t, "vm_start_vs_virt_install", seconds[0]/seconds[2], "ratio")
}

func TestVMBurst(t *testing.T) {
	yields(t, "vm_burst_vs_libvirt")
	v := newVMLab(t)
	seconds := interleave(t, minRounds,
		contender{"hostlab", func() time.Duration { return v.fromHostlabMachines(burstSize) }},
		contender{"bare client", func() time.Duration { return v.byHand(burstSize, v.bareClient) }},
		contender{"virt-install", func() time.Duration { return v.byHand(burstSize, v.virtInstall) }},
	)
	record(t, "vm_burst_seconds", seconds[0], "s")
	record(t, "vm_burst_vs_libvirt", seconds[0]/seconds[1], "ratio")
	record(t, "vm_burst_vs_virt_install", seconds[0]/seconds[2], "ratio")
}

// vmLab has a hypervisor with an image staged, and one VM of hostlab's, which the baselines copy.
type vmLab struct {
	*rig.Lab
	daemon  rig.Daemon
	cluster *rig.Cluster
	image   infrav1.Image
	model   model
	// started has the name of each domain that libvirt reports as started.
	started <-chan string
	made    int
}

func newVMLab(t *testing.T) *vmLab {
	l := newLabWith(t, rig.AsShipped(), rig.WithKubeadm)
	l.Expect(bootstrapv1.AddToScheme(l.Client.Scheme())).To(gomega.Succeed())
	v := &vmLab{Lab: l, daemon: l.Daemon("hv", false), image: l.IdleImage()}
	v.cluster = vmCluster(l, v.daemon.URI())
	first := l.Machine("model", v.cluster, v.image, rig.ControlPlane)
	l.WaitProviderID(first)
	v.model = v.readModel("model")
	v.started = v.watchStarts(t)
	// On its first run virt-install makes a pool, which runs in parallel would race for.
	v.byHand(1, v.virtInstall)
	return v
}

// vmCluster makes a cluster on a managed network, with one hypervisor.
func vmCluster(l *rig.Lab, uri string) *rig.Cluster {
	hypervisor := l.Hypervisor("hv", uri)
	l.Network("lab", hypervisor.Name)
	cluster := l.Cluster("bench", "lab")
	l.WaitReady(hypervisor, cluster.HostlabCluster)
	return cluster
}

func (v *vmLab) names(n int) (names []string) {
	for range n {
		v.made++
		names = append(names, fmt.Sprint("vm", v.made))
	}
	return names
}

// timeStarts runs ask for all names at once, and returns the time until libvirt has reported those domains as started.
func (v *vmLab) timeStarts(names []string, ask func(i int) error) time.Duration {
	awaitQuiet(v.Lab)
	var asking errgroup.Group
	start := time.Now()
	for i := range names {
		asking.Go(func() error { return ask(i) })
	}
	asked := make(chan error, 1)
	go func() { asked <- asking.Wait() }()

	var started []string
	var took time.Duration
	for timeout := time.After(3 * time.Minute); len(started) < len(names) || asked != nil; {
		select {
		case name := <-v.started:
			started, took = append(started, name), time.Since(start)
		case err := <-asked:
			v.Expect(err).NotTo(gomega.HaveOccurred())
			asked = nil
		case <-timeout:
			v.Expect(started).To(gomega.ConsistOf(names), "the domains that started")
		}
	}
	v.Expect(started).To(gomega.ConsistOf(names), "the domains that started")
	return took
}

// fromHostlabMachines times all of hostlab's work: the HostlabMachines are created as Cluster API would leave them.
func (v *vmLab) fromHostlabMachines(n int) time.Duration {
	names := v.names(n)
	var machines []*rig.Machine
	for _, name := range names {
		m := v.NewMachine(name, v.cluster, v.image)
		v.Secret(name, m.Bootstrap)
		v.Create(m.Owner)
		m.Labels = map[string]string{clusterv1.ClusterNameLabel: v.cluster.Name}
		v.Expect(controllerutil.SetControllerReference(m.Owner, m.HostlabMachine, v.Client.Scheme())).To(gomega.Succeed())
		machines = append(machines, m)
	}
	for _, m := range machines {
		v.Eventually(func() string {
			v.Get(m.Owner)
			return m.Owner.Status.Phase
		}).ShouldNot(gomega.BeEmpty(), "Cluster API should have seen %s", m.Name)
	}
	defer v.remove(machines)
	return v.timeStarts(names, func(i int) error { return v.Client.Create(v.Context(), machines[i].HostlabMachine) })
}

// fromBootstrapData times a machine that waits for its bootstrap provider, from the request that names its Secret.
func (v *vmLab) fromBootstrapData() time.Duration {
	names := v.names(1)
	v.Create(&bootstrapv1.KubeadmConfig{ObjectMeta: v.Meta(names[0])}) // With no control plane, it waits for ever.
	m := v.Machine(names[0], v.cluster, v.image, rig.AwaitingBootstrap)
	v.WaitReason(m.HostlabMachine, infrav1.WaitingForBootstrapDataReason)
	defer v.remove([]*rig.Machine{m})
	return v.timeStarts(names, func(int) error {
		before := m.Owner.DeepCopy()
		m.Owner.Spec.Bootstrap.DataSecretName = &names[0]
		return v.Client.Patch(v.Context(), m.Owner, client.MergeFrom(before))
	})
}

// remove first checks that the machines became ready.
func (v *vmLab) remove(machines []*rig.Machine) {
	var objects []client.Object
	for _, m := range machines {
		v.WaitReady(m.HostlabMachine)
		objects = append(objects, m.Owner, m.HostlabMachine)
	}
	v.Delete(objects...)
}

package controllers_test

import (
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/wire"
)

func TestAWorkerGetsItsPlaceAndAddressAfterTheControlPlaneAndBeforeItsBootstrapData(t *testing.T) {
	t.Parallel()
	l := lab{Lab: plane.NewLab(t)}
	l.daemon = l.Daemon("hv1", false)
	var mu sync.Mutex
	var changes []string
	takeChanges := func() (taken []string) {
		mu.Lock()
		defer mu.Unlock()
		taken, changes = changes, nil
		return taken
	}
	hypervisor := l.Hypervisor("hv1", wire.LibvirtURI(t, l.daemon.Socket(), func(call wire.Call) bool {
		mu.Lock()
		defer mu.Unlock()
		if call.Name != "" && !call.Done {
			changes = append(changes, call.Name)
		}
		return true
	}))
	l.Network("lab", "hv1")
	cluster, image := l.Cluster("one", "lab"), l.IdleImage()

	worker := l.Machine("worker", cluster, image, rig.AwaitingBootstrap)
	// This plane has no bootstrap provider, without which Cluster API does not get so far.
	l.Edit(worker.HostlabMachine, func() {
		l.Expect(controllerutil.SetControllerReference(worker.Owner, worker.HostlabMachine, l.Client.Scheme())).To(Succeed())
	})
	l.WaitReason(worker.HostlabMachine, infrav1.WaitingForBootstrapDataReason)
	l.Expect(worker.Spec.Placement).To(BeZero(), "it could take the room of the control plane")

	l.WaitProviderID(l.Machine("master", cluster, image, rig.ControlPlane))
	l.Poke(worker.HostlabMachine)
	l.Eventually(func() int { return strings.Count(strings.Join(l.reservations(), ""), "name='worker'") }).
		Should(Equal(2), "the worker's reservation should be served and saved")
	l.Expect(l.daemon.Domains()).To(ConsistOf("master"))
	takeChanges()

	// What is asked for in the meantime still holds.
	l.Edit(hypervisor, func() { hypervisor.Spec.Usage = infrav1.HypervisorMaintenance })
	l.WaitObserved(hypervisor)
	l.Edit(worker.Owner, func() { worker.Owner.Spec.Bootstrap.DataSecretName = new("worker") })
	l.WaitReason(worker.HostlabMachine, infrav1.WaitingForHypervisorReason, "Maintenance")
	l.Annotate(worker.HostlabMachine, infrav1.PowerAnnotation, "off")
	l.WaitReason(worker.HostlabMachine, infrav1.PoweredOffReason, "is not made")
	l.Edit(hypervisor, func() { hypervisor.Spec.Usage = infrav1.HypervisorAvailable })
	l.WaitObserved(hypervisor)
	l.Consistently(l.daemon.Domains, "1s").Should(ConsistOf("master"))

	l.Annotate(worker.HostlabMachine, infrav1.PowerAnnotation, "")
	l.WaitReady(worker.HostlabMachine)
	l.Expect(takeChanges()).To(And(ContainElement("start domain"), Not(ContainElement(HavePrefix("update network")))))
}

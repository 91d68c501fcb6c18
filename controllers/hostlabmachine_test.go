package controllers

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
)

func TestAVMGetsNoHeadStartBesideAControlPlaneThatIsBeingDeleted(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(AddToScheme(scheme)).To(Succeed())
	master := &clusterv1.Machine{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "lab", Name: "master", Finalizers: []string{clusterv1.MachineFinalizer},
			Labels: map[string]string{clusterv1.ClusterNameLabel: "dev", clusterv1.MachineControlPlaneLabel: ""},
		},
		Spec: clusterv1.MachineSpec{ProviderID: infrav1.ProviderIDPrefix + "master"},
	}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(master).Build()
	r := &machineReconciler{reconciler: &reconciler{client: c}}
	worker := &scope.Machine{
		HostlabMachine: &infrav1.HostlabMachine{Spec: infrav1.HostlabMachineSpec{VM: &infrav1.VM{}}},
		Cluster:        &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "dev"}},
	}
	g.Expect(r.checkHeadStart(t.Context(), worker)).To(Succeed())

	g.Expect(c.Delete(t.Context(), master)).To(Succeed()) // Its finalizer keeps it listed.
	g.Expect(r.checkHeadStart(t.Context(), worker)).To(MatchError(errNoBootstrapData))
}

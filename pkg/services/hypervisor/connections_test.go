package hypervisor

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
)

func TestWorkFromBeforeADeletionGetsNoPool(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(infrav1.AddToScheme(scheme)).To(Succeed())
	object := &infrav1.HostlabHypervisor{ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "hv1", Finalizers: []string{infrav1.Finalizer}}}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(object).Build()
	early := &Hypervisor{HostlabHypervisor: object.DeepCopy(), cache: c}
	g.Expect(early.checkNotOvertaken(t.Context())).To(Succeed())

	g.Expect(c.Delete(t.Context(), object)).To(Succeed())
	g.Expect(early.Pool(t.Context())).Error().To(MatchError(ContainSubstring("hv1 is being deleted")))

	g.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(object), object)).To(Succeed())
	late := &Hypervisor{HostlabHypervisor: object, cache: c}
	g.Expect(late.checkNotOvertaken(t.Context())).To(Succeed(), "the clean-up itself needs the pool")

	object.Finalizers = nil
	g.Expect(c.Update(t.Context(), object)).To(Succeed())
	g.Expect(early.Pool(t.Context())).Error().To(MatchError(ContainSubstring("hv1 is being deleted")))
}

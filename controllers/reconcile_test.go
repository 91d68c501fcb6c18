package controllers

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
)

func TestAStaleCopyIsNotReleasedAgain(t *testing.T) {
	for name, finalizers := range map[string][]string{
		"the object is gone":       {infrav1.Finalizer},
		"someone else still waits": {infrav1.Finalizer, "example.com/other"},
	} {
		t.Run(name, func(t *testing.T) {
			g, scheme := NewWithT(t), runtime.NewScheme()
			g.Expect(AddToScheme(scheme)).To(Succeed())
			cached := &infrav1.HostlabNetwork{ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "lab", Finalizers: finalizers, DeletionTimestamp: new(metav1.Now())}}
			c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(cached).Build()
			g.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(cached), cached)).To(Succeed())

			releases := 0
			for range 2 {
				// Each is a new manager, which knows nothing of the last one's writes.
				r := &reconciler{client: c, live: c, written: cache.NewExpiring()}
				release := func(*scope.Patcher) error { releases++; return nil }
				g.Expect(r.run(t.Context(), cached.DeepCopy(), nil, steps{release: release})).Error().NotTo(HaveOccurred())
			}
			g.Expect(releases).To(Equal(1))
		})
	}
}

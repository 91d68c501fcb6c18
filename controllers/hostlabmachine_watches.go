package controllers

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/host"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/node"
)

const (
	byProviderID = "providerID"
	byHostname   = "hostname"
	byReason     = "reason"
)

func (r *machineReconciler) setup(ctx context.Context, mgr ctrl.Manager) error {
	for name, key := range map[string]func(*infrav1.HostlabMachine) string{
		byProviderID: func(m *infrav1.HostlabMachine) string {
			if m.Spec.Placement.BootTime.IsZero() {
				return ""
			}
			return m.Spec.ProviderID
		},
		byReason:   func(m *infrav1.HostlabMachine) string { return conditions.GetReason(m, infrav1.ReadyCondition) },
		byHostname: func(m *infrav1.HostlabMachine) string { return (&scope.Machine{HostlabMachine: m}).Hostname() },
	} {
		extract := func(object client.Object) []string { return []string{key(object.(*infrav1.HostlabMachine))} }
		if err := mgr.GetFieldIndexer().IndexField(ctx, &infrav1.HostlabMachine{}, name, extract); err != nil {
			return fmt.Errorf("index machines by %s: %w", name, err)
		}
	}

	all := &infrav1.HostlabMachineList{}
	ofCluster := related(r.client, all, func(cluster, m client.Object) bool {
		return m.GetLabels()[clusterv1.ClusterNameLabel] == cluster.GetName()
	})
	waitingFor := func(reasons ...string) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) (requests []ctrl.Request) {
			for _, reason := range reasons {
				requests = append(requests, lookUp(ctx, r.client, all, changed.GetNamespace(), byReason, reason)...)
			}
			return requests
		})
	}
	c, err := r.watch(mgr, &infrav1.HostlabMachine{}).
		Watches(&clusterv1.Machine{},
			handler.EnqueueRequestsFromMapFunc(util.MachineToInfrastructureMapFunc(infrav1.GroupVersion.WithKind("HostlabMachine"))),
			builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(ofCluster), builder.WithPredicates(updated(func(before, after *clusterv1.Cluster) bool {
			return before.Generation != after.Generation || !equality.Semantic.DeepEqual(before.Status.Initialization, after.Status.Initialization)
		}))).
		WatchesRawSource(r.workloads.GetClusterSource("hostlabmachine", ofCluster)).
		Watches(&infrav1.HostlabHypervisor{}, enqueue(r.client, all, func(h client.Object, m *infrav1.HostlabMachine) bool {
			return m.Spec.Placement.Hypervisor == h.GetName() || whileNotReady(h, m)
		}), readinessChanged).
		// Room comes free when any VM goes, which changes the hypervisor's status.
		Watches(&infrav1.HostlabHypervisor{}, waitingFor(infrav1.NoHypervisorFitsReason, infrav1.NameTakenReason)).
		Watches(&infrav1.HostlabHost{}, handler.EnqueueRequestsFromMapFunc(r.holders), hostChanged).
		Watches(&infrav1.HostlabHost{}, handler.EnqueueRequestsFromMapFunc(r.seekers), builder.WithPredicates(updated(func(before, after *infrav1.HostlabHost) bool {
			return !host.Claimed(after) && mattersToMachines(before, after)
		}))).
		Watches(&infrav1.HostlabNetwork{}, enqueue(r.client, all, always), readinessChanged).
		Watches(&infrav1.HostlabCluster{}, waitingFor(infrav1.WaitingForClusterInfrastructureReason), readinessChanged).
		Watches(&infrav1.HostlabCluster{}, enqueue(r.client, all, func(c *infrav1.HostlabCluster, m *infrav1.HostlabMachine) bool {
			return c.Spec.OpenShift != nil && sameCluster(c, m) && m.Spec.Installation.Phase != infrav1.MachineJoined
		})).
		Watches(&ipamv1.IPAddress{}, waitingFor(infrav1.AddressTakenReason, infrav1.AddressesExhaustedReason), comesOrGoes).
		Watches(&infrav1.HostlabRemediation{}, handler.EnqueueRequestsFromMapFunc(r.remediated), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&ipamv1.IPAddressClaim{}).
		WatchesMetadata(&corev1.Secret{}, waitingFor(infrav1.InvalidBootstrapDataReason), written).
		Build(r)
	if err != nil {
		return err
	}

	r.nodes = clustercache.NewWatcher(clustercache.WatcherOptions{
		Name:    "hostlabmachine-nodes",
		Watcher: c,
		Kind:    &corev1.Node{},
		EventHandler: handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []ctrl.Request {
			return lookUp(ctx, r.client, all, metav1.NamespaceAll, byHostname, node.Hostname(object.(*corev1.Node)))
		}),
		Predicates: []predicate.Predicate{updated(func(before, _ *corev1.Node) bool { return before.Spec.ProviderID == "" })},
	})
	return nil
}

// wakeByID asks for a reconcile of the machine that a domain belongs to, if it has booted.
// Before that the events are our own, and those of a failed boot would repeat it at once.
func (r *machineReconciler) wakeByID(ctx context.Context, id uuid.UUID) {
	for _, request := range lookUp(ctx, r.client, &infrav1.HostlabMachineList{}, metav1.NamespaceAll, byProviderID, infrav1.ProviderIDPrefix+id.String()) {
		r.wake(request.NamespacedName)
	}
}

// holders maps a host to the machine that it names, and to those that name it.
func (r *machineReconciler) holders(ctx context.Context, changed client.Object) []ctrl.Request {
	h := changed.(*infrav1.HostlabHost)
	requests := lookUp(ctx, r.client, &infrav1.HostlabMachineList{}, h.Namespace, host.ByPlacement, h.Name)
	if holder := h.Spec.ConsumerRef; holder.Kind == "HostlabMachine" {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: h.Namespace, Name: holder.Name}})
	}
	return requests
}

// seekers maps a free host to the machines that have none.
func (r *machineReconciler) seekers(ctx context.Context, changed client.Object) []ctrl.Request {
	if host.Claimed(changed.(*infrav1.HostlabHost)) {
		return nil
	}
	return lookUp(ctx, r.client, &infrav1.HostlabMachineList{}, changed.GetNamespace(), host.ByPlacement, "")
}

package controllers

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/dpu"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/host"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/install"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hostlabhosts,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hostlabhosts/status,verbs=patch

type hostReconciler struct {
	*reconciler
	bmcs      *host.BMCs
	installs  *install.Service
	modes     *dpu.Modes
	abandoner abandoner
}

func (r *hostReconciler) setup(mgr ctrl.Manager) error {
	all := &infrav1.HostlabHostList{}
	return r.watch(mgr, &infrav1.HostlabHost{}, updated(isMoreThanAClaim)).
		WatchesMetadata(&corev1.Secret{}, enqueueNaming(r.client, all, host.BySecret), written).
		Watches(&clusterv1.Cluster{}, enqueue(r.client, all, func(_ client.Object, h *infrav1.HostlabHost) bool { return host.Claimed(h) }),
			builder.WithPredicates(updated(specOrMetadataChanged))).
		Watches(&infrav1.HostlabHost{}, handler.EnqueueRequestsFromMapFunc(r.twins), builder.WithPredicates(updated(func(before, after *infrav1.HostlabHost) bool {
			return before.Generation != after.Generation || !equality.Semantic.DeepEqual(before.Status.Hardware, after.Status.Hardware)
		}))).
		Watches(&infrav1.HostlabHost{}, enqueueNaming(r.client, all, host.ByServer), hostChanged).
		Watches(&infrav1.HostlabMachine{}, enqueueNaming(r.client, all, host.ByConsumer),
			builder.WithPredicates(updated(func(before, after *infrav1.HostlabMachine) bool {
				return !equality.Semantic.DeepEqual(mediaTrouble(before), mediaTrouble(after))
			}))).
		Complete(r)
}

// isMoreThanAClaim passes over the claim of a free host. That changes nothing in its status but the
// generation, which is written with the power state that follows, or else at the next resync.
func isMoreThanAClaim(before, after *infrav1.HostlabHost) bool {
	if host.Claimed(before) || !host.Claimed(after) {
		return true
	}
	claimed := before.DeepCopy()
	claimed.Generation, claimed.ResourceVersion, claimed.Spec.ConsumerRef = after.Generation, after.ResourceVersion, after.Spec.ConsumerRef
	return !conditions.IsTrue(after, infrav1.ReadyCondition) || !equality.Semantic.DeepEqual(claimed, after)
}

// twins returns the hosts, in any namespace, that name the same server as the one that changed.
func (r *hostReconciler) twins(ctx context.Context, changed client.Object) []ctrl.Request {
	twins, err := host.Twins(ctx, r.client, changed.(*infrav1.HostlabHost))
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not find the hosts that a change affects")
	}
	var requests []ctrl.Request
	for _, twin := range twins {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&twin)})
	}
	return requests
}

func (r *hostReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	object := &infrav1.HostlabHost{}
	if err := r.client.Get(ctx, req.NamespacedName, object); err != nil {
		if apierrors.IsNotFound(err) {
			r.bmcs.Close(req.NamespacedName)
			r.installs.Forget(req.NamespacedName)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	// No pause, of the host or of its holder, may keep a go-ahead alive.
	r.installs.ForgetUnlessWritable(object)
	cluster, err := r.claimantCluster(ctx, object)
	if client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	return r.run(ctx, object, cluster, steps{
		ensure: func(p *scope.Patcher) error {
			if err := r.ensure(ctx, p, object); err != nil {
				return err
			}
			if err := r.modes.Ensure(ctx, p, object); err != nil {
				return err
			}
			return r.power(ctx, p, object)
		},
		release: func(*scope.Patcher) error { return r.release(ctx, object) },
		resync:  r.bmcs.PollInterval(),
	})
}

func (r *hostReconciler) claimantCluster(ctx context.Context, object *infrav1.HostlabHost) (*clusterv1.Cluster, error) {
	if object.Spec.ConsumerRef.Kind != "HostlabMachine" {
		return nil, nil
	}
	machine := &infrav1.HostlabMachine{}
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: object.Spec.ConsumerRef.Name}, machine); err != nil {
		return nil, err
	}
	return util.GetClusterByName(ctx, r.client, object.Namespace, machine.Labels[clusterv1.ClusterNameLabel])
}

func (r *hostReconciler) ensure(ctx context.Context, p *scope.Patcher, object *infrav1.HostlabHost) error {
	if !controllerutil.ContainsFinalizer(object, infrav1.Finalizer) {
		if err := p.Record(ctx, func() {}); err != nil {
			return err
		}
	}
	if err := r.mirrorMedia(ctx, object); err != nil {
		return err
	}
	w, err := r.bmcs.Worker(ctx, object)
	if err != nil {
		return err
	}
	found, surveyErr := w.Survey()
	object.Status.PowerState = r.bmcs.Power(object)
	if surveyErr == nil {
		host.Report(object, found)
	}

	if err := r.modes.ColdBoot(ctx, p, object); err != nil {
		return err
	}

	twins, err := host.Twins(ctx, r.client, object)
	if err != nil {
		return err
	}
	// A clash comes first: whatever else is wrong with a duplicate is not worth mending.
	if err := cmp.Or(host.Clash(object, twins), surveyErr); err != nil {
		return err
	}
	if err := host.Check(object, found); err != nil {
		return err
	}
	if err := r.finishRelease(ctx, p, object); err != nil {
		return err
	}
	pinned := object.DeepCopy()
	pinned.Spec.Identity = cmp.Or(pinned.Spec.Identity, found.Identity)
	host.PinBootMode(pinned, found)
	if pinned.Spec.Identity == object.Spec.Identity && pinned.Spec.BootMode == object.Spec.BootMode && maps.Equal(pinned.Annotations, object.Annotations) {
		return nil
	}
	return p.Record(ctx, func() { object.Spec, object.Annotations = pinned.Spec, pinned.Annotations })
}

// mediaTrouble returns a machine's MediaReady condition, unless all is going well.
func mediaTrouble(machine *infrav1.HostlabMachine) *metav1.Condition {
	media := conditions.Get(machine, infrav1.MediaReadyCondition)
	if media == nil || media.Status == metav1.ConditionTrue || media.Reason == infrav1.WaitingForMediaFetchReason {
		return nil
	}
	return media
}

// mirrorMedia shows the holder's trouble with its ISO on the host, whose BMC is what there is to mend.
func (r *hostReconciler) mirrorMedia(ctx context.Context, object *infrav1.HostlabHost) error {
	machine := &infrav1.HostlabMachine{}
	if holder := object.Spec.ConsumerRef; holder.Kind == "HostlabMachine" {
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: holder.Name}, machine); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("read HostlabMachine %s: %w", holder.Name, err)
		}
	}
	if media := mediaTrouble(machine); media != nil && machine.Spec.Placement.Host == object.Name {
		conditions.Set(object, *media)
	} else {
		conditions.Delete(object, infrav1.MediaReadyCondition)
	}
	return nil
}

// release changes nothing on the server: the machine that held it has done that.
func (r *hostReconciler) release(ctx context.Context, object *infrav1.HostlabHost) error {
	if !host.Claimed(object) || host.Abandoned(object) {
		return nil
	}
	// The holder goes on learning the power state from here. A failure shows when it next needs the BMC.
	if w, err := r.bmcs.Worker(ctx, object); err == nil {
		_, _ = w.Survey()
	}
	object.Status.PowerState = r.bmcs.Power(object)
	return outcome.Blocked(infrav1.InUseReason, "the host is held by %s %s: delete that first", object.Spec.ConsumerRef.Kind, object.Spec.ConsumerRef.Name)
}

// mattersToMachines is true of the changes to a host that its holder, and machines that wait for one, care about.
func mattersToMachines(before, after *infrav1.HostlabHost) bool {
	return specOrMetadataChanged(before, after) || before.Status.PowerState != after.Status.PowerState ||
		!equality.Semantic.DeepEqual(conditions.Get(before, infrav1.ReadyCondition), conditions.Get(after, infrav1.ReadyCondition))
}

var hostChanged = builder.WithPredicates(updated(mattersToMachines))

// offerChanged passes the changes to which machines a host suits, and to what it gives them. A claim is none.
var offerChanged = builder.WithPredicates(updated(func(before, after *infrav1.HostlabHost) bool {
	return before.Spec.Usage != after.Spec.Usage || before.Spec.FailureDomain != after.Spec.FailureDomain ||
		before.Spec.Architecture != after.Spec.Architecture || !before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
		!maps.Equal(before.Labels, after.Labels) || !equality.Semantic.DeepEqual(before.Status.Hardware, after.Status.Hardware)
}))

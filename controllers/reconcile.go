package controllers

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/libvirt"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/move"
)

const (
	// resyncInterval is how soon drift that sends no event is repaired.
	resyncInterval = time.Minute
	// conflictRetry gives the cache time to catch up with the write that won.
	conflictRetry = 100 * time.Millisecond

	// cacheRetry is how soon the cache is asked again for the reconciler's own last write, for at most cachePatience.
	cacheRetry    = 10 * time.Millisecond
	cachePatience = 10 * time.Second

	// The API server refuses longer texts.
	maxConditionMessage = 8192
	maxEventNote        = 1024
)

// reconciler is what the reconcilers of all kinds have in common.
type reconciler struct {
	client  client.Client
	live    client.Reader
	events  events.EventRecorder
	options Options
	queue   atomic.Pointer[queue]
	// written has, by UID, the resourceVersion of each object that was lately written.
	written *cache.Expiring
}

func newReconciler(mgr ctrl.Manager, options Options) *reconciler {
	return &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder(managerName), options: options,
		written: cache.NewExpiring(),
	}
}

// steps are the two things that can be done for an object.
type steps struct {
	// ensure brings the world closer to the spec. It returns nil when the object is ready.
	ensure func(*scope.Patcher) error
	// release removes what was made. It returns nil when nothing is left.
	release func(*scope.Patcher) error
	// abandon, if set, gives up what release failed to remove, for a cause. See abandon.go for when.
	abandon func(cause error) (leftovers, error)
	// finish, if set, is the part of release that goes on while the Cluster is paused.
	finish func(*scope.Patcher) error
	// inputs must move with the object, besides the ones that its spec names.
	inputs []move.Input
	// resync, if set, takes the place of resyncInterval.
	resync time.Duration
}

// run takes the step that is due, and turns its outcome into the Ready condition, an event and
// a time to look again. cluster is the Cluster with which the object pauses, if any.
func (r *reconciler) run(ctx context.Context, object scope.Resource, cluster *clusterv1.Cluster, do steps) (ctrl.Result, error) {
	_, moving := object.GetAnnotations()[clusterctlv1.DeleteForMoveAnnotation]
	deleting := !object.GetDeletionTimestamp().IsZero()
	if moving || (deleting && !controllerutil.ContainsFinalizer(object, infrav1.Finalizer)) ||
		(r.options.WatchFilter != "" && !labels.HasWatchLabel(object, r.options.WatchFilter)) {
		return ctrl.Result{}, nil
	}
	if r.isStale(object) {
		return ctrl.Result{RequeueAfter: cacheRetry}, nil
	}
	key := client.ObjectKeyFromObject(object)
	patcher := scope.NewPatcher(r.client, object, func() { r.wake(key) })
	defer func() {
		if version := patcher.Written(); version != "" {
			r.written.Set(object.GetUID(), version, cachePatience)
		}
	}()
	if h, isHost := object.(*infrav1.HostlabHost); isHost {
		if wrote, err := move.Block(ctx, r.client, h); wrote {
			return retryConflict(client.IgnoreNotFound(err)) // The change brings another reconcile.
		}
	}

	before := conditions.Get(object, infrav1.ReadyCondition).DeepCopy()
	var err error
	switch {
	case setPaused(object, cluster):
		if deleting && do.finish != nil && !annotations.HasPaused(object) {
			err = do.finish(patcher)
		}
		if err == nil {
			return retryConflict(patcher.PatchStatus(ctx))
		}
	case deleting:
		if held, err := r.isHeld(ctx, object); !held {
			return ctrl.Result{}, err
		}
		if err = r.releaseOrAbandon(ctx, object, patcher, do); err == nil {
			return retryConflict(patcher.RemoveFinalizer(ctx))
		}
	case r.labelInputs(ctx, object, do.inputs):
		return ctrl.Result{RequeueAfter: conflictRetry}, nil
	default:
		err = do.ensure(patcher)
	}
	if apierrors.IsConflict(err) || ctx.Err() != nil {
		return retryConflict(err)
	}

	err = classify(err)
	setPaused(object, cluster) // Left at the generation before a Record, it would take a write of its own.
	ready := setCondition(object, infrav1.ReadyCondition, infrav1.ReadyReason, err)
	if err := patcher.PatchStatus(ctx); err != nil {
		return retryConflict(err)
	}
	stop, known := errors.AsType[*outcome.Error](err)
	if before == nil || before.Reason != ready.Reason {
		r.announce(ctx, object, ready, err != nil && (!known || stop.Blocked))
	}
	switch {
	case known:
		return ctrl.Result{RequeueAfter: stop.RetryAfter, Priority: new(usualPriority)}, nil
	case err == nil:
		return ctrl.Result{RequeueAfter: wait.Jitter(cmp.Or(do.resync, resyncInterval), 0.1), Priority: new(handler.LowPriority)}, nil
	}
	return ctrl.Result{Priority: new(usualPriority)}, err
}

// isStale reports whether the cache has yet to show the reconciler's last write. All that it wrote from such a copy would be refused.
func (r *reconciler) isStale(object client.Object) bool {
	written, lately := r.written.Get(object.GetUID())
	if !lately {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), written.(string))
	return err == nil && order < 0
}

// isHeld asks the API server whether the finalizer is still there. A second release, from a stale cache,
// would set up what it has to look into, such as a pool, with no finalizer to cover a crash.
func (r *reconciler) isHeld(ctx context.Context, object client.Object) (bool, error) {
	current := object.DeepCopyObject().(client.Object)
	current.SetFinalizers(nil) // Decoding may keep what the answer lacks.
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(object), current); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return current.GetUID() == object.GetUID() && controllerutil.ContainsFinalizer(current, infrav1.Finalizer), nil
}

// retryConflict keeps a lost race, which is routine, out of conditions and logs.
func retryConflict(err error) (ctrl.Result, error) {
	if apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: conflictRetry}, nil
	}
	return ctrl.Result{}, err
}

// setPaused sets the Paused condition as Cluster API's helper would, but leaves the write to the one patch at the end.
func setPaused(object scope.Resource, cluster *clusterv1.Cluster) bool {
	condition := metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue, Reason: clusterv1.PausedReason}
	switch {
	case annotations.HasPaused(object):
		condition.Message = "it has the " + clusterv1.PausedAnnotation + " annotation"
	case cluster != nil && annotations.IsPaused(cluster, object):
		condition.Message = "Cluster " + cluster.Name + " has spec.paused set"
	default:
		condition.Status, condition.Reason = metav1.ConditionFalse, clusterv1.NotPausedReason
	}
	conditions.Set(object, condition)
	return condition.Status == metav1.ConditionTrue
}

// setCondition reports err, or success if it is nil.
func setCondition(object scope.Resource, conditionType, successReason string, err error) metav1.Condition {
	condition := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: successReason}
	stop, known := errors.AsType[*outcome.Error](err)
	switch {
	case known:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, stop.Reason, stop.Error()
	case err != nil:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, infrav1.InternalErrorReason, err.Error()+"; hostlab will try again"
	}
	condition.Message = truncate(condition.Message, maxConditionMessage)
	conditions.Set(object, condition)
	return condition
}

// failures gives a reason to the errors that any step which talks to a device can meet.
var failures = []struct {
	kind   error
	reason string
}{
	{libvirt.ErrInvalidURI, infrav1.InvalidSpecReason},
	{libvirt.ErrInvalidCredentials, infrav1.InvalidCredentialsReason},
	{libvirt.ErrUnauthorized, infrav1.UnauthorizedReason},
	{libvirt.ErrUntrusted, infrav1.UntrustedPeerReason},
	{libvirt.ErrTaken, infrav1.NameTakenReason},
	{libvirt.ErrPoolFull, infrav1.StoragePoolFullReason},
}

func classify(err error) error {
	if _, known := errors.AsType[*outcome.Error](err); known {
		return err
	}
	for _, failure := range failures {
		if errors.Is(err, failure.kind) {
			return outcome.Blocked(failure.reason, "%w", err)
		}
	}
	switch {
	case errors.Is(err, libvirt.ErrConnecting):
		return outcome.Progressing(infrav1.WaitingForHypervisorReason, "%w", err)
	case errors.Is(err, libvirt.ErrUnreachable):
		return outcome.Blocked(infrav1.HypervisorUnreachableReason, "%w; check the hypervisor and its spec.uri, and hostlab goes on once it answers", err)
	}
	return err
}

func (r *reconciler) announce(ctx context.Context, object scope.Resource, ready metav1.Condition, warning bool) {
	eventType := corev1.EventTypeNormal
	if warning {
		eventType = corev1.EventTypeWarning
	}
	ctrl.LoggerFrom(ctx).Info("Ready condition changed", "reason", ready.Reason, "message", ready.Message)
	r.events.Eventf(object, nil, eventType, ready.Reason, "Reconcile", "%s", truncate(cmp.Or(ready.Message, "ready"), maxEventNote))
}

func truncate(text string, limit int) string {
	const ellipsis = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

package controllers

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
)

const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 30 * time.Second
	// reconcileTimeout is a backstop. Each call to a device has a shorter deadline of its own.
	reconcileTimeout = 10 * time.Minute
)

// When the workers are all busy, what is under way is finished before more is begun, and a resync waits for both.
const (
	usualPriority = 0
	wakePriority  = 100
)

type queue = priorityqueue.PriorityQueue[ctrl.Request]

// watch starts the controller of a kind. It passes over the reconciler's own status
// updates, or a message that shows progress would drive a busy loop.
func (r *reconciler) watch(mgr ctrl.Manager, kind scope.Resource, also ...predicate.Predicate) *builder.Builder {
	return ctrl.NewControllerManagedBy(mgr).
		For(kind, builder.WithPredicates(append(also, updated(func(before, after scope.Resource) bool {
			return specOrMetadataChanged(before, after) || len(after.GetConditions()) == 0
		}))...)).
		WatchesRawSource(source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
			r.queue.Store(new(q.(queue)))
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: r.options.Concurrency,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](firstRetry, lastRetry),
			ReconciliationTimeout:   reconcileTimeout,
			UsePriorityQueue:        new(true),
		})
}

// wake asks for a reconcile. Before the controller runs there is no need: it begins with every object.
func (r *reconciler) wake(key client.ObjectKey) {
	if q := r.queue.Load(); q != nil {
		(*q).AddWithOpts(priorityqueue.AddOpts{Priority: new(wakePriority)}, ctrl.Request{NamespacedName: key})
	}
}

// updated passes every creation and deletion, and the updates for which matters is true.
func updated[T client.Object](matters func(before, after T) bool) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return matters(e.ObjectOld.(T), e.ObjectNew.(T)) }}
}

func specOrMetadataChanged(before, after client.Object) bool {
	return before.GetGeneration() != after.GetGeneration() ||
		!equality.Semantic.DeepEqual(before.GetLabels(), after.GetLabels()) ||
		!equality.Semantic.DeepEqual(before.GetAnnotations(), after.GetAnnotations()) ||
		!equality.Semantic.DeepEqual(before.GetOwnerReferences(), after.GetOwnerReferences())
}

// readinessChanged passes the changes to an object that those who depend on it care about.
var readinessChanged = builder.WithPredicates(updated(func(before, after scope.Resource) bool {
	return specOrMetadataChanged(before, after) ||
		conditions.GetReason(before, infrav1.ReadyCondition) != conditions.GetReason(after, infrav1.ReadyCondition)
}))

// written passes every change, but no resync, which would have a whole fleet polled at once.
var written = builder.WithPredicates(predicate.ResourceVersionChangedPredicate{})

// comesOrGoes passes only creations and deletions.
var comesOrGoes = builder.WithPredicates(updated(func(_, _ client.Object) bool { return false }))

// goes passes only deletions.
var goes = builder.WithPredicates(predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(event.UpdateEvent) bool { return false },
})

// related maps a change to an object of type C to the objects of type T, in its namespace, for which
// affects is true. list is an empty list of T.
func related[C, T client.Object](c client.Reader, list client.ObjectList, affects func(changed C, object T) bool) handler.MapFunc {
	return func(ctx context.Context, changed client.Object) []ctrl.Request {
		return find(ctx, c, list, func(object T) bool { return affects(changed.(C), object) }, client.InNamespace(changed.GetNamespace()))
	}
}

// find asks for the objects that the options select and that match.
func find[T client.Object](ctx context.Context, c client.Reader, list client.ObjectList, matches func(T) bool, options ...client.ListOption) []ctrl.Request {
	objects := list.DeepCopyObject().(client.ObjectList)
	var requests []ctrl.Request
	err := c.List(ctx, objects, append(options, client.UnsafeDisableDeepCopy)...)
	if err == nil {
		err = meta.EachListItem(objects, func(item runtime.Object) error {
			if object := item.(T); matches(object) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(object)})
			}
			return nil
		})
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not find the objects that a change affects")
	}
	return requests
}

// lookUp asks for the objects that have a value in an index, in one namespace or in all.
func lookUp(ctx context.Context, c client.Reader, list client.ObjectList, namespace, index, value string) []ctrl.Request {
	return find(ctx, c, list, func(client.Object) bool { return true }, client.InNamespace(namespace), client.MatchingFields{index: value})
}

// enqueueNaming maps a change to the objects that name the changed one in an indexed field.
// It takes the place of enqueue where both kinds may be many.
func enqueueNaming(c client.Reader, list client.ObjectList, index string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) []ctrl.Request {
		return lookUp(ctx, c, list, changed.GetNamespace(), index, changed.GetName())
	})
}

// enqueue is related as an event handler.
func enqueue[C, T client.Object](c client.Reader, list client.ObjectList, affects func(changed C, object T) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(related(c, list, affects))
}

// always is for changes that may affect any object in the namespace.
func always(_, _ client.Object) bool { return true }

// whileNotReady is for changes that may be what an object waits for.
func whileNotReady(_ client.Object, object scope.Resource) bool {
	return !conditions.IsTrue(object, infrav1.ReadyCondition)
}

// batchDelay lets one reconcile, and one write, answer a burst of changes.
const batchDelay = 2 * time.Second

// wakeBatched is wake for events that come in bursts.
func (r *reconciler) wakeBatched(key client.ObjectKey) {
	if q := r.queue.Load(); q != nil {
		(*q).AddAfter(ctrl.Request{NamespacedName: key}, batchDelay)
	}
}

// batched is an event handler for a mapping from a kind of which there may be many to one that surveys them all.
func batched(affected handler.MapFunc) handler.EventHandler {
	type anyQueue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	add := func(ctx context.Context, changed client.Object, q anyQueue) {
		for _, request := range affected(ctx, changed) {
			q.AddAfter(request, batchDelay)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q anyQueue) { add(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q anyQueue) { add(ctx, e.ObjectNew, q) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q anyQueue) { add(ctx, e.Object, q) },
	}
}

// Package remediation decides when an unhealthy Machine is rebooted, and when it is handed to its owner for replacement.
//
// It never touches a device. It records how many power cycles it wants; the machine's own reconcile reads that
// as a [power.Order], carries it out, and counts. So neither side can lose or repeat what the other has done.
package remediation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/power"
)

// Service is safe for concurrent use.
type Service struct {
	// Client reads from the cache.
	Client client.Client
	// Live reads what a hand-over depends on.
	Live client.Reader
	// Power returns the switch of any kind of machine.
	Power func(*scope.Machine) power.Switch
	Clock clock.PassiveClock

	waking sync.Once
	awake  time.Time
}

// Request is a HostlabRemediation with the machine that it is for, whose HostlabMachine may be nil.
type Request struct {
	*scope.Patcher
	Remediation *infrav1.HostlabRemediation
	Target      *scope.Machine
}

// OrderFor returns what the remediation of a Machine wants of it, if there is one.
func OrderFor(ctx context.Context, from client.Reader, machine *clusterv1.Machine) (power.Order, error) {
	if machine == nil || !machine.DeletionTimestamp.IsZero() {
		return power.Order{}, nil
	}
	object := &infrav1.HostlabRemediation{}
	if err := from.Get(ctx, client.ObjectKeyFromObject(machine), object); err != nil {
		return power.Order{}, client.IgnoreNotFound(err)
	}
	if !object.DeletionTimestamp.IsZero() || object.Spec.Progress.HandOverMessage != "" || recovered(object, machine) {
		return power.Order{}, nil
	}
	return power.Order{Remediation: object.Spec.ID, Reboots: min(object.Spec.Progress.Reboots, object.Spec.Strategy.RetryLimit)}, nil
}

// recovered finds the Machines whose request is left over: a health check deletes none while too many others are unhealthy.
func recovered(object *infrav1.HostlabRemediation, machine *clusterv1.Machine) bool {
	health := conditions.Get(machine, clusterv1.MachineHealthCheckSucceededCondition)
	return health != nil && health.Status == metav1.ConditionTrue && health.LastTransitionTime.After(object.CreationTimestamp.Time)
}

// Ensure takes the next step. It always returns what is awaited, since a remediation ends only by being deleted.
func (s *Service) Ensure(ctx context.Context, r *Request) error {
	s.waking.Do(func() { s.awake = s.Clock.Now() })
	object, target := r.Remediation, r.Target
	if err := r.EnsureID(ctx, &object.Spec.ID); err != nil {
		return err
	}
	var history power.History
	if target.HostlabMachine != nil {
		var err error
		if history, err = power.HistoryOf(target.HostlabMachine, object.Spec.ID); err != nil {
			return err
		}
	}
	report(object, history)

	switch {
	case !target.Machine.DeletionTimestamp.IsZero():
		object.Status.Phase = infrav1.RemediationDeleting
		return outcome.Waiting(infrav1.DeletingReason, "Machine %s is being deleted", target.Machine.Name)
	case recovered(object, target.Machine):
		return hold(ctx, r, history, outcome.Waiting(infrav1.RecoveredReason, "the Machine is healthy again; waiting for its MachineHealthCheck to delete this object"))
	case object.Spec.Progress.HandOverMessage != "":
		return s.handOver(ctx, r, object.Spec.Progress.HandOverMessage, false)
	case target.HostlabMachine == nil:
		return s.handOver(ctx, r, "the Machine has no HostlabMachine", false)
	}
	h, err := s.host(ctx, target)
	if err != nil {
		return err
	}
	if why, retired := retiredFor(h, target.Machine); retired {
		return s.handOver(ctx, r, why, false) // The last look got no further than the host.
	}
	if power.KeptOff(target.HostlabMachine) || (h != nil && power.KeptOff(h)) {
		return hold(ctx, r, history, outcome.Waiting(infrav1.PoweredOffReason, "the machine is neither rebooted nor replaced while it or its host has the annotation %s=off", infrav1.PowerAnnotation))
	}
	// Any other failure, such as a hypervisor that does not answer, is one for the timeouts.
	switch err := s.Power(target).Check(ctx); {
	case power.Refused(err):
		return s.handOver(ctx, r, "it cannot be rebooted: "+err.Error(), false)
	case power.Deferred(err):
		return hold(ctx, r, history, err)
	}
	return s.advance(ctx, r, history)
}

func report(object *infrav1.HostlabRemediation, history power.History) {
	status := &object.Status
	status.RetryCount, status.LastRemediated = new(history.Reboots), metav1.NewTime(history.Rebooted).Rfc3339Copy()
	status.Phase = infrav1.RemediationRunning
	if history.Reboots >= object.Spec.Strategy.RetryLimit {
		status.Phase = infrav1.RemediationWaiting
	}
}

// hold withdraws a power cycle that has not happened, so that no timeout runs while the reason to wait lasts.
func hold(ctx context.Context, r *Request, history power.History, why error) error {
	if progress := &r.Remediation.Spec.Progress; progress.Reboots > history.Reboots {
		if err := r.Record(ctx, func() { progress.Reboots = history.Reboots }); err != nil {
			return err
		}
	}
	return why
}

// outages are the reasons of a machine whose device takes no orders. Any other may be left from before the power cycle.
var outages = []string{infrav1.BMCUnreachableReason, infrav1.BMCFailedReason, infrav1.HypervisorUnreachableReason}

func (s *Service) advance(ctx context.Context, r *Request, history power.History) error {
	object, now := r.Remediation, s.Clock.Now()
	awake := s.awake
	if unpaused := conditions.GetLastTransitionTime(object, clusterv1.PausedCondition); unpaused != nil {
		awake = later(awake, unpaused.Time)
	}
	machine := r.Target.HostlabMachine
	f := facts{
		spec: object.Spec, created: object.CreationTimestamp.Time, history: history, awake: awake, now: now,
		failing: slices.Contains(outages, conditions.GetReason(machine, infrav1.ReadyCondition)),
	}
	next, limit := decide(f), object.Spec.Strategy.RetryLimit
	if next.action == reboot {
		err := r.Record(ctx, func() {
			object.Spec.Progress = infrav1.RemediationProgress{Reboots: history.Reboots + 1, Since: metav1.NewTime(now).Rfc3339Copy()}
		})
		if err != nil {
			return err
		}
		f.spec = object.Spec
		next = decide(f)
	}

	// The machine's own condition says what keeps it from a power cycle.
	cause := ""
	if conditions.IsFalse(machine, infrav1.ReadyCondition) {
		cause = "; HostlabMachine " + machine.Name + ": " + outcome.Cause(machine)
	}
	switch next.action {
	case giveUp:
		return s.handOver(ctx, r, next.why+cause, true)
	case awaitNode:
		return waitUntil(next.until.Sub(now), infrav1.WaitingForRecoveryReason, "%d of %d power cycles are done; the Node has until %s to become healthy",
			history.Reboots, limit, next.until.UTC().Format(time.RFC3339))
	}
	return waitUntil(next.until.Sub(now), infrav1.RebootingReason, "waiting for power cycle %d of %d%s", history.Reboots+1, limit, cause)
}

func waitUntil(left time.Duration, reason, format string, args ...any) error {
	err := outcome.Waiting(reason, format, args...)
	if stop, known := errors.AsType[*outcome.Error](err); known {
		stop.RetryAfter = min(stop.RetryAfter, max(left, time.Millisecond))
	}
	return err
}

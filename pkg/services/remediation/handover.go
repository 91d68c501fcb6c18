package remediation

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/host"
)

// handOver asks the Machine's owner to replace it. tried is true if power cycles were tried in vain.
// Where no owner would, nothing is recorded: the Machine may become replaceable, or rebootable, later.
func (s *Service) handOver(ctx context.Context, r *Request, why string, tried bool) error {
	object, machine := r.Remediation, r.Target.Machine
	why = fmt.Sprintf("%.1000s", why)
	if object.Spec.Progress.HandOverMessage == "" {
		var peers clusterv1.MachineList
		if err := s.Live.List(ctx, &peers, client.InNamespace(machine.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: machine.Spec.ClusterName}); err != nil {
			return fmt.Errorf("list the Machines of Cluster %s: %w", machine.Spec.ClusterName, err)
		}
		if obstacle := irreplaceable(machine, r.Target.Cluster, peers.Items); obstacle != "" {
			object.Status.Phase = infrav1.RemediationWaiting
			return outcome.Blocked(infrav1.IrreplaceableReason, "nothing can replace Machine %s, since %s, so hostlab leaves it on: mend it by hand; %s", machine.Name, obstacle, why)
		}
		// This comes first, so that the host is out of use before the deletion can free it.
		if tried && object.Spec.Strategy.FailedHost == infrav1.FailedHostRetire {
			if err := s.retire(ctx, r.Target, retirement(machine)+why); err != nil {
				return err
			}
		}
		if err := r.Record(ctx, func() { object.Spec.Progress.HandOverMessage = why }); err != nil {
			return err
		}
	}
	object.Status.Phase = infrav1.RemediationDeleting
	if err := s.markForOwner(ctx, machine, why); err != nil {
		return err
	}
	return outcome.Waiting(infrav1.HandedOverReason, "Machine %s is handed to its owner for replacement, since %s", machine.Name, why)
}

// irreplaceable says why no owner would replace a Machine, if so. peers are those of its Cluster.
func irreplaceable(machine *clusterv1.Machine, cluster *clusterv1.Cluster, peers []clusterv1.Machine) string {
	if owner := metav1.GetControllerOf(machine); owner == nil || owner.Kind == clusterv1.ClusterKind {
		return "no MachineSet or control plane owns it"
	}
	// A control plane that never came up has no data to lose, and does replace its first Machine.
	if !util.IsControlPlaneMachine(machine) || !ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false) {
		return ""
	}
	for _, peer := range peers {
		if peer.Name != machine.Name && util.IsControlPlaneMachine(&peer) && peer.DeletionTimestamp.IsZero() {
			return ""
		}
	}
	return "it is the only Machine of its control plane"
}

// markForOwner sets the two conditions on which a MachineSet or a control plane acts. The health check sets
// the first only as it makes the request, so after a loss of status nobody else would.
func (s *Service) markForOwner(ctx context.Context, machine *clusterv1.Machine, why string) error {
	before, changed := machine.DeepCopy(), false
	for _, condition := range []metav1.Condition{
		{Type: clusterv1.MachineHealthCheckSucceededCondition, Reason: clusterv1.MachineHealthCheckUnhealthyNodeReason},
		{Type: clusterv1.MachineOwnerRemediatedCondition, Reason: clusterv1.MachineOwnerRemediatedWaitingForRemediationReason},
	} {
		if !conditions.IsFalse(machine, condition.Type) {
			condition.Status, condition.Message, changed = metav1.ConditionFalse, "hostlab did not fix it: "+why, true
			conditions.Set(machine, condition)
		}
	}
	if !changed {
		return nil
	}
	if err := s.Client.Status().Patch(ctx, machine, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("hand Machine %s to its owner: %w", machine.Name, err)
	}
	return nil
}

// host returns the HostlabHost that a machine holds, or nil.
func (s *Service) host(ctx context.Context, m *scope.Machine) (*infrav1.HostlabHost, error) {
	if m.HostlabMachine == nil || m.HostlabMachine.Spec.Placement.Host == "" {
		return nil, nil
	}
	h, err := host.Held(ctx, s.Live, m)
	if _, lost := errors.AsType[*outcome.Error](err); lost {
		return nil, nil
	}
	return h, err
}

func retirement(machine *clusterv1.Machine) string {
	return "remediation did not fix Machine " + machine.Name + ": "
}

// retiredFor returns why a host, which may be nil, was retired, if that was done for this Machine.
func retiredFor(h *infrav1.HostlabHost, machine *clusterv1.Machine) (why string, retired bool) {
	if h == nil || !host.Retired(h) {
		return "", false
	}
	return strings.CutPrefix(h.Annotations[infrav1.RetiredAnnotation], retirement(machine))
}

func (s *Service) retire(ctx context.Context, m *scope.Machine, why string) error {
	return s.changeHost(ctx, m, func(h *infrav1.HostlabHost) {
		if h.Spec.Usage == infrav1.HostAvailable {
			h.Spec.Usage = infrav1.HostMaintenance
			metav1.SetMetaDataAnnotation(&h.ObjectMeta, infrav1.RetiredAnnotation, why)
		}
	})
}

// Release takes a host out of retirement if its Machine has recovered before it could be replaced.
// The machine needs nothing: it drops a power cycle that is no longer wanted, and is kept on as ever.
func (s *Service) Release(ctx context.Context, r *Request) error {
	if machine := r.Target.Machine; machine == nil || !machine.DeletionTimestamp.IsZero() || r.Remediation.Spec.Strategy.FailedHost != infrav1.FailedHostRetire {
		return nil
	}
	return s.changeHost(ctx, r.Target, func(h *infrav1.HostlabHost) {
		if host.Retired(h) {
			h.Spec.Usage = infrav1.HostAvailable
			delete(h.Annotations, infrav1.RetiredAnnotation)
		}
	})
}

func (s *Service) changeHost(ctx context.Context, m *scope.Machine, change func(*infrav1.HostlabHost)) error {
	h, err := s.host(ctx, m)
	if h == nil {
		return err
	}
	return scope.NewPatcher(s.Client, h, nil).Record(ctx, func() { change(h) })
}

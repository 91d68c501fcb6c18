package controllers

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/libvirt"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/hypervisor"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/image"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/metal"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/move"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/network"
)

// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hostlabhypervisors,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=hostlabhypervisors/status,verbs=patch

type hypervisorReconciler struct {
	*reconciler
	connections *hypervisor.Connections
	images      *image.Stager
	servers     *metal.Hypervisors
	moves       *move.Tracker
	abandoner   abandoner
}

func (r *hypervisorReconciler) setup(mgr ctrl.Manager) error {
	all := &infrav1.HostlabHypervisorList{}
	return r.watch(mgr, &infrav1.HostlabHypervisor{}).
		WatchesMetadata(&corev1.Secret{}, enqueue(r.client, all, func(secret client.Object, h *infrav1.HostlabHypervisor) bool {
			return h.Spec.CredentialsRef.Name == secret.GetName() || hypervisor.AwaitsInstall(h) && h.Spec.Host.UserDataRef.Name == secret.GetName()
		}), written).
		Watches(&infrav1.HostlabHost{}, enqueue(r.client, all, func(host client.Object, h *infrav1.HostlabHypervisor) bool {
			return h.Spec.Host != nil && h.Spec.Host.HostRef.Name == host.GetName()
		}), hostChanged).
		// These free images, and let a deletion go on.
		Watches(&infrav1.HostlabMachine{}, enqueue(r.client, all, always), goes).
		Watches(&infrav1.HostlabMachineTemplate{}, enqueue(r.client, all, always), readinessChanged).
		Watches(&infrav1.HostlabNetwork{}, enqueue(r.client, all, whileNotReady), readinessChanged).
		Watches(&clusterv1.Cluster{}, observeMoves(r.moves)).
		Complete(r)
}

func (r *hypervisorReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	object := &infrav1.HostlabHypervisor{}
	if err := r.client.Get(ctx, req.NamespacedName, object); err != nil {
		if apierrors.IsNotFound(err) {
			r.connections.Close(req.NamespacedName)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return r.run(ctx, object, nil, steps{
		ensure:  func(p *scope.Patcher) error { return r.ensure(ctx, p, object) },
		release: func(p *scope.Patcher) error { return r.release(ctx, p, object) },
		abandon: func(cause error) (leftovers, error) { return r.abandon(ctx, object, cause) },
	})
}

func (r *hypervisorReconciler) ensure(ctx context.Context, p *scope.Patcher, object *infrav1.HostlabHypervisor) error {
	moving, err := r.moves.UnderWay(ctx, object)
	if err != nil {
		return err
	}
	machines, err := machinesOn(ctx, r.client, object)
	if err != nil {
		return err
	}
	object.Status.Machines = new(int32(len(machines)))

	h, err := r.connect(ctx, &scope.Hypervisor{Patcher: p, HostlabHypervisor: object})
	if err != nil {
		return err
	}
	// The finalizer comes only now, so that a hypervisor that was never reached can always be deleted.
	if err := p.EnsureID(ctx, &object.Spec.ID); err != nil {
		return err
	}
	// Collecting comes first, since it may be what makes room in a full pool.
	// If it fails, images only stay longer, which is no reason to stop using the hypervisor.
	if !moving {
		if err := r.images.Collect(ctx, r.client, h); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Could not collect unused images")
		}
	}
	survey, err := h.Survey(ctx)
	if err != nil {
		return err
	}
	return h.Report(survey)
}

// connect first installs a hypervisor that names a host.
func (r *hypervisorReconciler) connect(ctx context.Context, s *scope.Hypervisor) (*hypervisor.Hypervisor, error) {
	object := s.HostlabHypervisor
	if object.Spec.Host == nil {
		return r.connections.Connect(ctx, object)
	}
	if hypervisor.AwaitsInstall(object) {
		if err := r.servers.Install(ctx, s); err != nil {
			return nil, err
		}
	} else if err := r.servers.Networks.RepublishHypervisor(ctx, object); err != nil {
		// The network reports its own trouble, and this hypervisor works for as long as its lease lasts.
		ctrl.LoggerFrom(ctx).Info("Could not check the hypervisor's DHCP reservation", "cause", err)
	}
	h, err := r.connections.Connect(ctx, object)
	if errors.Is(err, libvirt.ErrUnreachable) && object.Status.LibvirtVersion == "" {
		return nil, outcome.Waiting(infrav1.WaitingForHypervisorReason, "HostlabHost %s is installed; waiting for its libvirt: %w; if this lasts, check its console, its user data and spec.uri",
			object.Spec.Host.HostRef.Name, err)
	}
	return h, err
}

// unused returns nil once no machine or network is on the hypervisor.
func (r *hypervisorReconciler) unused(ctx context.Context, object *infrav1.HostlabHypervisor) error {
	users, err := machinesOn(ctx, r.live, object)
	if err != nil {
		return err
	}
	var networks infrav1.HostlabNetworkList
	if err := r.live.List(ctx, &networks, client.InNamespace(object.Namespace)); err != nil {
		return fmt.Errorf("list networks: %w", err)
	}
	for _, n := range networks.Items {
		if network.Occupies(&n, object.Name) {
			users = append(users, "HostlabNetwork "+n.Name)
		}
	}
	if len(users) > 0 {
		return outcome.Blocked(infrav1.InUseReason, "the hypervisor is in use by %s: delete them first", outcome.List(users))
	}
	return nil
}

func (r *hypervisorReconciler) release(ctx context.Context, p *scope.Patcher, object *infrav1.HostlabHypervisor) error {
	if err := r.unused(ctx, object); err != nil {
		return err
	}
	if object.Spec.Host != nil {
		if err := r.hasNoVMs(ctx, object); err != nil {
			return err
		}
		return r.servers.Release(ctx, &scope.Hypervisor{Patcher: p, HostlabHypervisor: object})
	}

	h, err := r.connections.Connect(ctx, object)
	if errors.Is(err, hypervisor.ErrCopy) {
		return nil
	}
	if err != nil {
		return err
	}
	err = r.images.Collect(ctx, r.client, h)
	if stop, ok := errors.AsType[*outcome.Error](err); ok && stop.Reason == infrav1.StoragePoolFailedReason && object.Status.StoragePool == "" {
		return nil // There never was a pool, so there is nothing in it.
	}
	if err != nil {
		return err
	}
	return h.Libvirt.RemovePool(ctx, object.Spec.StoragePool.Path)
}

// hasNoVMs keeps a disk with other people's VMs from being cleaned. A server whose
// libvirt does not answer passes, as it must once the cleaning has begun.
func (r *hypervisorReconciler) hasNoVMs(ctx context.Context, object *infrav1.HostlabHypervisor) error {
	h, err := r.connections.Connect(ctx, object)
	if errors.Is(err, libvirt.ErrConnecting) {
		return err
	}
	if h == nil {
		return nil
	}
	domains, err := h.Libvirt.Loads(ctx)
	var names []string
	for _, domain := range domains {
		names = append(names, domain.Name)
	}
	if len(names) > 0 {
		return outcome.Blocked(infrav1.InUseReason, "cleaning the server would destroy VMs that others have on it: remove %s first", outcome.List(names))
	}
	return err
}

func machinesOn(ctx context.Context, from client.Reader, h *infrav1.HostlabHypervisor) ([]string, error) {
	var machines infrav1.HostlabMachineList
	if err := from.List(ctx, &machines, client.InNamespace(h.Namespace)); err != nil {
		return nil, fmt.Errorf("list machines: %w", err)
	}
	var names []string
	for _, machine := range machines.Items {
		if machine.Spec.Placement.Hypervisor == h.Name {
			names = append(names, "HostlabMachine "+machine.Name)
		}
	}
	return names, nil
}

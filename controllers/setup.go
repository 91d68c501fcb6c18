// Package controllers has one reconciler for each of hostlab's kinds. Each watches, fetches,
// builds a scope and calls services. What follows from the result is the same for all: see reconcile.go.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/google/uuid"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/controllers/remote"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/dispatch"
	imagecache "github.com/hostlab/cluster-api-provider-hostlab/internal/image"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/assisted"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/dpu"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/host"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/hypervisor"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/image"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/install"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/metal"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/move"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/network"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/node"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/telemetry"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/vm"
)

const (
	managerName = "hostlab"

	cacheCollectionInterval = 10 * time.Minute
)

// Options configure the controllers.
type Options struct {
	// CacheDir keeps downloaded images.
	CacheDir string
	// CacheRetention is how long a download that nothing names is kept.
	CacheRetention time.Duration
	// ImageDir is the only directory into which file:// URLs may point. Empty allows none.
	ImageDir string
	// Media configures the server from which BMCs read ISOs.
	Media MediaOptions
	// WatchFilter, if set, limits the controllers to objects with that cluster.x-k8s.io/watch-filter label.
	WatchFilter string
	// Concurrency is how many objects of one kind are reconciled at once.
	Concurrency int
	// Clock times retries. The default is the real one.
	Clock clock.PassiveClock
}

// AddToScheme registers every kind that the controllers read or write.
func AddToScheme(scheme *runtime.Scheme) error {
	return errors.Join(corev1.AddToScheme(scheme), certificatesv1.AddToScheme(scheme), clusterv1.AddToScheme(scheme), controlplanev1.AddToScheme(scheme),
		ipamv1.AddToScheme(scheme), infrav1.AddToScheme(scheme))
}

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters;machines,verbs=get;list;watch
// +kubebuilder:rbac:groups=ipam.cluster.x-k8s.io,resources=ipaddresses;ipaddressclaims,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// Setup adds the controllers to a manager. Connections and transfers last until the end of ctx.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) error {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	downloads, err := imagecache.NewCache(options.CacheDir, imagecache.Options{ImageDir: options.ImageDir})
	if err != nil {
		return err
	}
	if err := errors.Join(host.Index(ctx, mgr.GetFieldIndexer()), network.Index(ctx, mgr.GetFieldIndexer())); err != nil {
		return err
	}
	workloads, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient:     mgr.GetAPIReader(),
		WatchFilterValue: options.WatchFilter,
		Cache:            clustercache.CacheOptions{DefaultTransform: cache.TransformStripManagedFields(), Indexes: node.Indexes()},
		Client:           clustercache.ClientOptions{UserAgent: remote.DefaultClusterAPIUserAgent(managerName)},
	}, controller.Options{MaxConcurrentReconciles: options.Concurrency})
	if err != nil {
		return fmt.Errorf("set up the workload cluster cache: %w", err)
	}

	hypervisors := &hypervisorReconciler{reconciler: newReconciler(mgr, options), moves: move.NewTracker(mgr.GetClient(), mgr.GetAPIReader())}
	hosts := &hostReconciler{reconciler: newReconciler(mgr, options)}
	networks := &networkReconciler{reconciler: newReconciler(mgr, options)}
	clusters := &clusterReconciler{reconciler: newReconciler(mgr, options)}
	templates := &templateReconciler{reconciler: newReconciler(mgr, options)}
	machines := &machineReconciler{reconciler: newReconciler(mgr, options), workloads: workloads}

	connections := hypervisor.NewConnections(ctx, mgr.GetClient(), mgr.GetAPIReader(), hypervisor.Events{
		Connection: hypervisors.wake,
		Domain: func(key client.ObjectKey, id uuid.UUID) {
			hypervisors.wakeBatched(key)
			machines.wakeByID(ctx, id)
		},
	})
	images := image.NewStager(ctx, downloads, options.Clock)
	addresses := &network.Service{Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Hypervisors: connections}

	hypervisors.connections, hypervisors.images = connections, images
	templates.connections, templates.images = connections, images
	networks.networks, clusters.networks, machines.networks = addresses, addresses, addresses
	openshift := &assisted.Service{
		Lifetime: ctx, Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Networks: addresses, Images: downloads, Clock: options.Clock,
		Workload: func(ctx context.Context, m *scope.Machine) (client.Client, *corev1.Node, error) {
			return node.Find(ctx, workloads, machines.nodes, m)
		},
	}
	clusters.openshift, machines.openshift = openshift, openshift
	machines.vms = &vm.Service{
		Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Hypervisors: connections, Images: images, Clock: options.Clock,
		Revivals: flowcontrol.NewBackOff(10*time.Second, 5*time.Minute),
	}

	publisher := &metal.Publisher{Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Images: images}
	hosts.bmcs = host.NewBMCs(ctx, mgr.GetClient(), mgr.GetAPIReader(), options.Clock, hosts.wake)
	hosts.modes = &dpu.Modes{BMCs: hosts.bmcs, Clock: options.Clock}
	machines.media = publisher
	hosts.installs = &install.Service{
		Client:       mgr.GetClient(),
		BMCs:         hosts.bmcs,
		Images:       images,
		Agents:       &dispatch.Server{Clock: options.Clock, Log: mgr.GetLogger().WithName("agents")},
		OfferBoot:    addresses.OfferBoot,
		CAFile:       options.Media.CertFile,
		DiscoveryDir: options.Media.DiscoveryDir,
		BootTimeout:  options.Media.AgentTimeout,
		Clock:        options.Clock,
	}
	claims := host.NewClaims(mgr.GetClient(), mgr.GetAPIReader())
	servers := &metal.Service{
		Client:       mgr.GetClient(),
		Live:         mgr.GetAPIReader(),
		Claims:       claims,
		BMCs:         hosts.bmcs,
		Media:        publisher,
		Installs:     hosts.installs,
		Flasher:      &dpu.Flasher{Client: mgr.GetClient(), BMCs: hosts.bmcs, CAFile: options.Media.CertFile, Clock: options.Clock},
		OfferBoot:    addresses.OfferBoot,
		MediaURL:     options.Media.baseURL(),
		FetchTimeout: options.Media.FetchTimeout,
		Clock:        options.Clock,
		NodeAddresses: func(ctx context.Context, m *scope.Machine) []netip.Addr {
			if addresses := node.Addresses(ctx, workloads, machines.nodes, m); len(addresses) > 0 {
				return addresses
			}
			return openshift.Addresses(m)
		},
	}
	machines.servers, hypervisors.servers = servers, &metal.Hypervisors{Servers: servers, Networks: addresses}
	holdings := abandoner{servers: servers, networks: addresses}
	machines.abandoner, hypervisors.abandoner, hosts.abandoner = holdings, holdings, holdings

	return errors.Join(
		claims.Follow(ctx, mgr.GetCache()),
		setupMedia(ctx, mgr, options, publisher, hosts.installs),
		hypervisors.setup(mgr), hosts.setup(mgr), networks.setup(mgr), clusters.setup(mgr), templates.setup(mgr), machines.setup(ctx, mgr),
		setupRemediation(mgr, options, machines),
		mgr.Add(telemetry.Reporter{Cache: mgr.GetCache(), Clock: options.Clock}),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if err := images.CollectCache(ctx, mgr.GetClient(), publisher.Bases(), options.CacheRetention); err != nil {
					mgr.GetLogger().Error(err, "Could not collect the image cache")
				}
			}, cacheCollectionInterval)
			return nil
		})),
	)
}

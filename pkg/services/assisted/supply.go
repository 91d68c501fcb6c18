package assisted

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/assistedapi"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/image"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/iso"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/network"
)

const (
	// discoveryURL stands in a machine's spec for the service's ISO, whose own URL is a secret and expires.
	discoveryURL = image.AdoptedScheme + ":assisted-discovery"

	defaultMaxRetries = 2
	// ignitionKeep is how long a machine that waits for room boots with the Ignition that was fetched for it.
	ignitionKeep = 10 * time.Minute
)

// Backend is what an installation needs of a kind of machine.
type Backend interface {
	// Hardware returns what a booted machine is recognized by, and which of its disks may be written.
	Hardware(context.Context, *scope.Machine, []network.NIC) (scope.Hardware, error)
	// BootFromDisk returns nil once the machine can no longer start its ISO in place of an installed system.
	BootFromDisk(context.Context, *scope.Machine) error
	// Release undoes the machine's placement and boot.
	Release(context.Context, *scope.Machine) error
}

// follower is one look at one machine.
type follower struct {
	*Service
	m       *scope.Machine
	backend Backend
	session *session
	spec    *infrav1.OpenShift
	record  *infrav1.MachineInstallation
	waiter  waiter
}

func (s *Service) follower(ctx context.Context, m *scope.Machine, b Backend) (*follower, error) {
	session, err := s.session(ctx, m.HostlabCluster)
	return &follower{s, m, b, session, m.HostlabCluster.Spec.OpenShift, &m.HostlabMachine.Spec.Installation, waiter{m.HostlabMachine.UID, m.Wake}}, err
}

func (f *follower) owner() string      { return string(f.m.ID()) }
func (f *follower) controlPlane() bool { return util.IsControlPlaneMachine(f.m.Machine) }

func (f *follower) infraEnvPrefix() string {
	return infraEnvPrefix(f.m.HostlabCluster.Spec.ID) + string(f.m.ID()) + "-"
}

// Supply gives a machine that has yet to boot its image and its Ignition, once the service will take its host.
// It tears down one that has failed, so that it boots again.
func (s *Service) Supply(ctx context.Context, m *scope.Machine, b Backend) error {
	if !m.OpenShift() {
		return nil
	}
	spec := &m.HostlabMachine.Spec
	serving := spec.Placement.Media == infrav1.MediaMounted || spec.Placement.Media == infrav1.MediaFetched
	if m.Booted() && spec.Installation.Phase != infrav1.MachineFailed && !serving {
		return nil
	}
	f, err := s.follower(ctx, m, b)
	switch {
	case err != nil && m.Booted() && spec.Installation.Phase != infrav1.MachineFailed:
		return nil // Follow reports it, if the machine still needs the service.
	case err != nil:
		return err
	case spec.Installation.Phase == infrav1.MachineFailed:
		return f.retry(ctx)
	case m.Booted():
		if digest, err := image.ParseDigest(spec.Image.Checksum); err == nil && spec.Image.URL == discoveryURL && !s.Images.Has(digest) {
			_, _ = f.download() // The manager has lost its cache. The back end reports that until the ISO is back.
		}
		return nil
	}
	if err := f.checkMachine(); err != nil {
		return err
	}
	clusterID, err := f.admitted(ctx)
	if err != nil {
		return err
	}
	if err := f.supplyIgnition(ctx, clusterID); err != nil {
		return err
	}
	return f.supplyImage(ctx)
}

func (f *follower) checkMachine() error {
	spec := f.m.HostlabMachine.Spec
	switch _, architecture := release(f.spec); {
	case spec.Image.URL != "" && spec.Image.Format != infrav1.ImageFormatISO:
		return outcome.Blocked(infrav1.InvalidSpecReason, "an OpenShift machine boots a discovery ISO: remove spec.image, or name a RHCOS live ISO with format: ISO")
	case architecture != infrav1.ReleaseMulti && string(architecture) != string(spec.Architecture):
		return outcome.Blocked(infrav1.InvalidSpecReason, "the machine is %s, but the cluster's release is for %s: only a cluster with architecture multi mixes them", spec.Architecture, architecture)
	}
	return nil
}

// admitted returns the ID of the service's cluster once that takes the machine's host. Workers come after the installation, and so never hold it up.
func (f *follower) admitted(ctx context.Context) (infrav1.ID, error) {
	cluster := f.m.HostlabCluster
	id, installed := cluster.Spec.Installation.AssistedClusterID, cluster.Spec.Installation.Phase == infrav1.ClusterInstalled
	late := outcome.Blocked(infrav1.NotSupportedReason, "the installation has begun, and the control plane cannot grow: delete this Machine")
	switch {
	case installed && f.controlPlane():
		return "", late
	case id == "", !installed && !f.controlPlane():
		return "", outcome.Waiting(infrav1.WaitingForOpenShiftReason, "waiting for HostlabCluster %s: %s", cluster.Name, outcome.Cause(cluster))
	}
	v, err := f.session.view(f.waiter)
	switch {
	case err != nil:
		return "", err
	case f.record.AssistedClusterID != "" && !v.holds(f.record.AssistedClusterID):
		return "", f.fail(ctx, "the Assisted service has forgotten the cluster")
	case v.holds(id) && !installed && !v.cluster.Status.Unstarted():
		return "", late
	case !v.holds(id), installed && v.cluster.Status != assistedapi.AddingHosts:
		cause := cmp.Or(conditions.GetMessage(cluster, infrav1.AcceptingWorkersCondition), conditions.GetMessage(cluster, infrav1.ReadyCondition), "it is being asked to")
		return "", outcome.Waiting(infrav1.WaitingForOpenShiftReason, "waiting for the service to take hosts for HostlabCluster %s: %s", cluster.Name, cause)
	}
	return id, nil
}

// supplyIgnition gives each attempt of each machine an infra-env of its own, so that a host can only be that attempt's.
func (f *follower) supplyIgnition(ctx context.Context, clusterID infrav1.ID) error {
	spec := &f.m.HostlabMachine.Spec
	if spec.ProviderID == "" {
		if err := f.m.Record(ctx, func() { spec.ProviderID = infrav1.ProviderIDPrefix + uuid.NewString() }); err != nil {
			return err
		}
	}
	pullSecret, err := f.pullSecret(ctx, f.m.HostlabCluster)
	if err != nil {
		return err
	}
	settings := settingsOf(f.m.HostlabCluster, pullSecret)
	params := assistedapi.NewInfraEnv{
		Name: f.infraEnvPrefix() + strconv.Itoa(int(f.record.Retries)), ClusterID: string(clusterID),
		Architecture: architectures[infrav1.ReleaseArchitecture(spec.Architecture)], ImageType: assistedapi.FullISO,
		PullSecret: pullSecret, SSHKeys: settings.SSHKeys, NTPSources: settings.NTPSources, Proxy: settings.Proxy,
	}
	params.Version, _ = release(f.spec)

	type discovery struct {
		infraEnv infrav1.ID
		ignition []byte
	}
	api, recorded := f.session.api, string(f.record.InfraEnvID)
	prepare := step{owner: f.owner(), action: "make the machine's discovery Ignition", input: params, keep: ignitionKeep}
	got, err := fetch(f.session, f.waiter, prepare, func(ctx context.Context) (discovery, error) {
		id, err := ensureInfraEnv(ctx, api, params, recorded)
		if err != nil {
			return discovery{}, err
		}
		ignition, err := api.DiscoveryIgnition(ctx, id)
		return discovery{infrav1.ID(id), ignition}, err
	})
	switch {
	case err != nil:
		return err
	case f.record.InfraEnvID == "":
		err = f.m.Record(ctx, func() {
			f.record.Phase, f.record.PhaseTime, f.record.AssistedClusterID, f.record.InfraEnvID = infrav1.MachineDiscovering, f.now(), clusterID, got.infraEnv
		})
	case f.record.InfraEnvID != got.infraEnv:
		return f.fail(ctx, "the Assisted service has forgotten the machine's infra-env") // A server may already have the old one's ISO.
	}
	f.m.Ignition = got.ignition
	return err
}

func ensureInfraEnv(ctx context.Context, api *assistedapi.Client, params assistedapi.NewInfraEnv, recorded string) (string, error) {
	envs, err := api.InfraEnvs(ctx)
	if err != nil {
		return "", err
	}
	for _, env := range envs {
		if env.ID == recorded || (recorded == "" && env.Name == params.Name && env.ClusterID == params.ClusterID) {
			return env.ID, nil
		}
	}
	env, err := api.CreateInfraEnv(ctx, params)
	return env.ID, err
}

// supplyImage writes the discovery ISO into the spec, after which it is an image like any other. An ISO that the user named stays.
func (f *follower) supplyImage(ctx context.Context) error {
	spec := &f.m.HostlabMachine.Spec
	wanted := spec.Image
	if wanted.URL == "" || wanted.URL == discoveryURL {
		digest, err := f.baseImage(ctx)
		if err != nil {
			return err
		}
		wanted.URL, wanted.Checksum, wanted.Format = discoveryURL, digest.String(), infrav1.ImageFormatISO
	}
	wanted.Lifecycle = infrav1.ImageSelfInstalling
	if (wanted.Checksum == spec.Image.Checksum && wanted.Lifecycle == spec.Image.Lifecycle) || spec.Placement.Media == infrav1.MediaMounted {
		return nil
	}
	return f.m.Record(ctx, func() { spec.Image = wanted })
}

// baseImage returns the ISO that this machine, or another of its cluster and architecture, already names. Failing that, it downloads one.
func (f *follower) baseImage(ctx context.Context) (image.Digest, error) {
	machines, err := f.machines(ctx, f.m.Cluster)
	if err != nil {
		return image.Digest{}, err
	}
	own := f.m.HostlabMachine
	for _, m := range slices.Insert(machines, 0, *own) {
		digest, err := image.ParseDigest(m.Spec.Image.Checksum)
		if err == nil && m.Spec.Image.URL == discoveryURL && m.Spec.Architecture == own.Spec.Architecture && f.Images.Has(digest) {
			return digest, nil
		}
	}
	return f.download()
}

// download fetches the ISO of this machine's infra-env for all machines of its architecture. The service publishes no checksum, and
// the ISO holds this machine's Ignition, so that is blanked and the digest taken of what is left, which every infra-env has in common.
func (f *follower) download() (image.Digest, error) {
	session, cache, infraEnv, architecture := f.session, f.Images, string(f.record.InfraEnvID), f.m.HostlabMachine.Spec.Architecture
	st := step{owner: string(architecture), action: "give the discovery ISO", keep: forever}
	digest, err := fetch(session, f.waiter, st, func(ctx context.Context) (image.Digest, error) {
		url, err := session.api.ImageURL(ctx, infraEnv)
		if err != nil {
			return image.Digest{}, err
		}
		origin := image.Origin{Key: fmt.Sprint(session.id, architecture), URL: url, Client: session.api.HTTP(), Clean: blankIgnition}
		digest, err := cache.Adopt(ctx, origin, func(p image.Progress) {
			if p.Done > 0 {
				session.report(st, outcome.Progressing(infrav1.StagingImageReason, "%s the %s discovery ISO: %s of %s", p.Phase, architecture, outcome.Bytes(p.Done), outcome.Bytes(p.Total)))
			}
		})
		if err != nil {
			err = outcome.Blocked(infrav1.ImageDownloadFailedReason, "%w; the manager must reach the Assisted service's image service, and will try again", err)
		}
		return digest, err
	})
	if err == nil && !cache.Has(digest) {
		session.drop(st.owner)
		return digest, outcome.Progressing(infrav1.StagingImageReason, "the discovery ISO has left the manager's cache, and is fetched again")
	}
	return digest, err
}

func blankIgnition(file *os.File, size int64) error {
	overlay, err := iso.BlankIgnition(file, size)
	if err != nil {
		return err
	}
	for _, patch := range overlay {
		if _, err := file.WriteAt(patch.Data, patch.Offset); err != nil {
			return err
		}
	}
	return nil
}

// retry tears a failed machine down. The last attempt is left as it is, for the user to look at.
func (f *follower) retry(ctx context.Context) error {
	failed := *f.record
	if limit := ptr.Deref(f.spec.MaxRetries, defaultMaxRetries); failed.Retries >= limit {
		return outcome.Blocked(infrav1.InstallFailedReason, "attempt %d of %d failed: %s; delete the Machine, or raise spec.openshift.maxRetries", failed.Retries+1, limit+1, failed.Failure)
	}
	err := f.backend.Release(ctx, f.m)
	if err == nil {
		err = f.withdraw()
	}
	if err == nil {
		err = f.m.Record(ctx, func() {
			f.m.HostlabMachine.Spec.Placement = infrav1.Placement{}
			*f.record = infrav1.MachineInstallation{Retries: failed.Retries + 1, Failure: failed.Failure}
		})
	}
	if outcome.IsBlocked(err) || (err != nil && !outcome.IsKnown(err)) {
		return err
	}
	return retrying(failed)
}

func retrying(failed infrav1.MachineInstallation) error {
	return outcome.Progressing(infrav1.RetryingReason, "attempt %d failed: %s", failed.Retries+1, failed.Failure)
}

package image

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/image"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/libvirt"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/services/hypervisor"
)

// named returns the images that templates and machines name.
func named(ctx context.Context, objects client.Reader, options ...client.ListOption) (sets.Set[image.Digest], error) {
	var templates infrav1.HostlabMachineTemplateList
	if err := objects.List(ctx, &templates, options...); err != nil {
		return nil, fmt.Errorf("list templates: %w", err)
	}
	var machines infrav1.HostlabMachineList
	if err := objects.List(ctx, &machines, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		return nil, fmt.Errorf("list machines: %w", err)
	}
	digests := sets.New[image.Digest]()
	add := func(spec infrav1.HostlabMachineSpec) {
		if source, err := Source(spec.Image); err == nil {
			digests.Insert(source.Digest)
		}
	}
	for _, template := range templates.Items {
		add(template.Spec.Template.Spec)
	}
	for _, machine := range machines.Items {
		add(machine.Spec)
	}
	return digests, nil
}

// CollectCache removes the downloads that nothing names, that are not served, and that have not been used for retention.
func (s *Stager) CollectCache(ctx context.Context, objects client.Reader, served []image.Digest, retention time.Duration) error {
	keep, err := named(ctx, objects)
	if err != nil {
		return err
	}
	keep.Insert(served...)
	var hypervisors infrav1.HostlabHypervisorList
	if err := objects.List(ctx, &hypervisors); err != nil {
		return fmt.Errorf("list hypervisors: %w", err)
	}
	for _, h := range hypervisors.Items {
		if !hypervisor.AwaitsInstall(&h) {
			continue
		}
		if source, err := Source(h.Spec.Host.Image); err == nil {
			keep.Insert(source.Digest)
		}
	}
	s.local.Lock()
	s.local.cancelJobs(keep)
	s.local.Unlock()
	return s.cache.Collect(keep.Has, retention)
}

// Collect unpins the images that nothing in the hypervisor's namespace names, or all if the hypervisor
// is being deleted. It then deletes those that nobody pins and that no backing chain uses.
func (s *Stager) Collect(ctx context.Context, objects client.Reader, h *hypervisor.Hypervisor) error {
	t := s.target(h.Spec.ID)
	t.Lock()
	defer t.Unlock()

	var keep sets.Set[image.Digest]
	if h.DeletionTimestamp.IsZero() {
		var err error
		if keep, err = named(ctx, objects, client.InNamespace(h.Namespace)); err != nil {
			return err
		}
	}
	stopping := t.cancelJobs(keep)

	pool, err := h.Pool(ctx)
	if err != nil {
		return err
	}
	volumes, err := pool.Volumes(ctx, volumePrefix)
	if err != nil {
		return err
	}
	unwanted := sets.New[image.Digest]()
	for _, name := range volumes {
		if digest, ok := digestOf(name); ok && !keep.Has(digest) && !stopping.Has(digest) {
			unwanted.Insert(digest)
		}
	}
	for digest := range unwanted {
		if err := collect(ctx, h, pool, digest); err != nil {
			return err
		}
	}
	if len(stopping) > 0 && !h.DeletionTimestamp.IsZero() {
		return outcome.Progressing(infrav1.DeletingReason, "waiting for image transfers to stop")
	}
	return nil
}

// cancelJobs ends the jobs for images that are not to be kept, and returns the images of those that still run.
func (t *target) cancelJobs(keep sets.Set[image.Digest]) sets.Set[image.Digest] {
	stopping := sets.New[image.Digest]()
	for source, j := range t.jobs {
		if keep.Has(source.Digest) {
			continue
		}
		j.cancel()
		if j.join(Waiter{Wake: func() {}}) {
			stopping.Insert(source.Digest)
		} else {
			delete(t.jobs, source)
		}
	}
	return stopping
}

func collect(ctx context.Context, h *hypervisor.Hypervisor, pool *libvirt.Pool, digest image.Digest) error {
	if err := pool.Delete(ctx, pinName(digest, h.Spec.ID)); err != nil {
		return err
	}
	return collectUnpinned(ctx, h, pool, digest)
}

func collectUnpinned(ctx context.Context, h *hypervisor.Hypervisor, pool *libvirt.Pool, digest image.Digest) error {
	volumes, err := pool.Volumes(ctx, digestPrefix(digest))
	if err != nil || len(withSuffix(volumes, pinSuffix)) > 0 {
		return err
	}
	used, err := h.Libvirt.FilesInUse(ctx)
	if err != nil || slices.ContainsFunc(volumes, func(name string) bool { return used[pool.Path(name)] }) {
		return err
	}

	// Another plane pins and then looks for a marker. This removes the markers and then looks
	// for a pin, so at least one of the two sees the other.
	markers := withSuffix(volumes, completeSuffix)
	if err := pool.Delete(ctx, markers...); err != nil {
		return err
	}
	now, err := pool.Volumes(ctx, digestPrefix(digest))
	if err != nil {
		return err
	}
	if len(withSuffix(now, pinSuffix)) == 0 {
		return pool.Delete(ctx, slices.DeleteFunc(volumes, func(name string) bool { return strings.HasSuffix(name, completeSuffix) })...)
	}
	for _, marker := range markers {
		if err := pool.CreateEmpty(ctx, marker); err != nil {
			return err
		}
	}
	return nil
}

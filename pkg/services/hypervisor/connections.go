// Package hypervisor keeps one libvirt connection for each HostlabHypervisor,
// and reads from libvirt what a hypervisor offers and how much of it is free.
package hypervisor

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/libvirt"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
)

// Hypervisor is a HostlabHypervisor with a live connection.
type Hypervisor struct {
	*infrav1.HostlabHypervisor
	Libvirt *libvirt.Client

	// noSecret says that the connection has outlived its Secret, if so.
	noSecret error
	// cache, if set, has the object as it is now.
	cache client.Reader
}

// Pool returns the running storage pool, which it makes if need be.
func (h *Hypervisor) Pool(ctx context.Context) (*libvirt.Pool, error) {
	if err := h.checkNotOvertaken(ctx); err != nil {
		return nil, err
	}
	pool, err := h.Libvirt.EnsurePool(ctx, h.Spec.StoragePool.Path)
	if libvirt.IsRefusal(err) {
		return nil, outcome.Blocked(infrav1.StoragePoolFailedReason, "%w; check spec.storagePool.path of HostlabHypervisor %s", err, h.Name)
	}
	return pool, err
}

// checkNotOvertaken refuses work that began before the hypervisor was deleted, since it could put back what the deletion removes.
func (h *Hypervisor) checkNotOvertaken(ctx context.Context) error {
	if h.cache == nil || !h.DeletionTimestamp.IsZero() {
		return nil
	}
	current := &infrav1.HostlabHypervisor{}
	err := h.cache.Get(ctx, client.ObjectKeyFromObject(h.HostlabHypervisor), current)
	if apierrors.IsNotFound(err) || !current.DeletionTimestamp.IsZero() {
		return outcome.Progressing(infrav1.WaitingForHypervisorReason, "HostlabHypervisor %s is being deleted", h.Name)
	}
	return err
}

// Events receives what happens on hypervisors. Its functions must not block.
type Events struct {
	// Connection is called when a hypervisor is reached or lost.
	Connection func(client.ObjectKey)
	// Domain is called when any domain on a hypervisor changes state.
	Domain func(hypervisor client.ObjectKey, id uuid.UUID)
}

// Connections hands out the shared connections. It is safe for concurrent use.
type Connections struct {
	lifetime context.Context
	cache    client.Reader
	live     client.Reader
	events   Events

	mu   sync.Mutex
	open map[client.ObjectKey]connection
}

type connection struct {
	settings
	client *libvirt.Client
}

// settings are what a connection depends on. A change to them replaces it.
type settings struct {
	uri           string
	verification  infrav1.PeerVerification
	secretVersion string
}

// NewConnections returns connections that last until the end of lifetime.
// Only the metadata of Secrets is read from cache, and their data from live.
func NewConnections(lifetime context.Context, cache, live client.Reader, events Events) *Connections {
	return &Connections{lifetime: lifetime, cache: cache, live: live, events: events, open: map[client.ObjectKey]connection{}}
}

// Get connects to the HostlabHypervisor with a name. If there is none, the error is also a NotFound.
func (c *Connections) Get(ctx context.Context, namespace, name string) (*Hypervisor, error) {
	object := &infrav1.HostlabHypervisor{}
	err := c.cache.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	if apierrors.IsNotFound(err) {
		return nil, outcome.Blocked(infrav1.WaitingForHypervisorReason, "%w in namespace %s: create it", err, namespace)
	}
	if err != nil {
		return nil, err
	}
	return c.Connect(ctx, object)
}

// Connect returns the hypervisor with its connection, or at once why there is none.
func (c *Connections) Connect(ctx context.Context, object *infrav1.HostlabHypervisor) (*Hypervisor, error) {
	if err := c.checkOriginal(ctx, object); err != nil {
		return nil, err
	}
	// What answers at the URI before the install is about to be overwritten.
	if AwaitsInstall(object) {
		return nil, outcome.Waiting(infrav1.WaitingForHypervisorReason, "HostlabHypervisor %s is not installed yet: %s", object.Name, outcome.Cause(object))
	}
	shared, err := c.client(ctx, object)
	if outcome.IsFutile(err) && shared != nil && shared.Connected(ctx) == nil {
		// Deleting a lab's manifests or its namespace takes the Secret too. The clean-up can still finish.
		return &Hypervisor{HostlabHypervisor: object, Libvirt: shared, noSecret: err, cache: c.cache}, nil
	}
	if err != nil {
		return nil, err
	}
	if err := shared.Connected(ctx); err != nil {
		return nil, err
	}
	return &Hypervisor{HostlabHypervisor: object, Libvirt: shared, cache: c.cache}, nil
}

// ErrCopy means that an object came with the ID of an older one, and so owns nothing.
var ErrCopy = errors.New("it is a copy")

func (c *Connections) checkOriginal(ctx context.Context, object *infrav1.HostlabHypervisor) error {
	var all infrav1.HostlabHypervisorList
	if err := c.cache.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("list hypervisors: %w", err)
	}
	for i := range all.Items {
		if other := &all.Items[i]; object.Spec.ID != "" && other.Spec.ID == object.Spec.ID && scope.Older(other, object) {
			return outcome.Blocked(infrav1.NameTakenReason, "HostlabHypervisor %s has the spec.id of %s, so %w: delete it, and create it without spec.id",
				client.ObjectKeyFromObject(object), client.ObjectKeyFromObject(other), ErrCopy)
		}
	}
	return nil
}

// AwaitsInstall reports whether the hypervisor is a host on which hostlab has yet to put its image.
func AwaitsInstall(object *infrav1.HostlabHypervisor) bool {
	return object.Spec.Host != nil && object.Spec.InstallTime.IsZero()
}

// Close ends the connection to a hypervisor that is gone.
func (c *Connections) Close(key client.ObjectKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := c.open[key]; ok {
		old.client.Close()
		delete(c.open, key)
	}
}

// client returns the connection that it has, if any, also when it fails because the Secret is gone.
func (c *Connections) client(ctx context.Context, object *infrav1.HostlabHypervisor) (*libvirt.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := client.ObjectKeyFromObject(object)
	old, isOpen := c.open[key]

	want := settings{uri: object.Spec.URI, verification: object.Spec.PeerVerification}
	secret := &corev1.Secret{}
	if name := object.Spec.CredentialsRef.Name; name != "" {
		secretKey := client.ObjectKey{Namespace: object.Namespace, Name: name}
		metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
		err := c.cache.Get(ctx, secretKey, metadata)
		if want.secretVersion = metadata.ResourceVersion; err == nil && want != old.settings {
			err = c.live.Get(ctx, secretKey, secret)
		}
		switch {
		case apierrors.IsNotFound(err):
			return old.client, outcome.Futile(outcome.Blocked(infrav1.InvalidCredentialsReason,
				"Secret %s, which holds the credentials of %s, does not exist: create it", name, object.Name))
		case err != nil:
			return nil, fmt.Errorf("read Secret %s: %w", name, err)
		}
	}
	if want == old.settings {
		return old.client, nil
	}

	opened, err := libvirt.Open(c.lifetime, libvirt.Config{
		Name:         object.Name,
		URI:          object.Spec.URI,
		Credentials:  Credentials(object, secret),
		OnConnection: func() { c.events.Connection(key) },
		OnDomain:     func(id uuid.UUID) { c.events.Domain(key, id) },
	})
	if err != nil {
		return nil, err
	}
	if isOpen {
		old.client.Close()
	}
	c.open[key] = connection{want, opened}
	return opened, nil
}

// Credentials reads a hypervisor's credentials from its Secret.
func Credentials(object *infrav1.HostlabHypervisor, secret *corev1.Secret) libvirt.Credentials {
	return libvirt.Credentials{
		SSHPrivateKey:      string(secret.Data[corev1.SSHAuthPrivateKey]),
		SSHPassphrase:      string(secret.Data["passphrase"]),
		Password:           string(secret.Data[corev1.BasicAuthPasswordKey]),
		KnownHosts:         string(secret.Data["known_hosts"]),
		CACert:             string(secret.Data["ca.crt"]),
		ClientCert:         string(secret.Data[corev1.TLSCertKey]),
		ClientKey:          string(secret.Data[corev1.TLSPrivateKeyKey]),
		InsecureSkipVerify: object.Spec.PeerVerification == infrav1.PeerVerificationInsecureSkip,
	}
}

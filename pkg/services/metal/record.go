package metal

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/gz"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/iso"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/media"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
)

// The keys of a machine's media Secret. Later releases must be able to read them.
const (
	versionKey  = "version"
	keyKey      = "key"
	overlayKey  = "overlay.json.gz"
	appendixKey = "appendix"
	rootFSKey   = "rootfs.json"
)

// recordVersion must be raised when older code would misread the Secret.
const recordVersion = "1"

// record is what it takes to serve the same bytes at the same URL, whatever has since become of the bootstrap
// data. It is kept in a Secret that the machine owns, which therefore moves and goes with it.
type record struct {
	key     []byte
	overlay iso.Overlay
	// appendix follows a BFB.
	appendix []byte
	// rootFS is the part of an ISO that is also served by itself.
	rootFS iso.Section
}

func secretKey(machine *infrav1.HostlabMachine) client.ObjectKey {
	return client.ObjectKey{Namespace: machine.Namespace, Name: "hostlab-media-" + string(idOf(machine))}
}

// store keeps the record that fill makes, which starts with the key that the machine has or else a new one.
func (p *Publisher) store(ctx context.Context, machine *infrav1.HostlabMachine, fill func(*record) error) (record, error) {
	name, secret := secretKey(machine), &corev1.Secret{}
	err := p.Live.Get(ctx, name, secret)
	if client.IgnoreNotFound(err) != nil {
		return record{}, fmt.Errorf("read Secret %s: %w", name.Name, err)
	}
	r, exists := record{key: secret.Data[keyKey]}, err == nil
	if !exists {
		r.key = make([]byte, media.KeySize)
		rand.Read(r.key)
	}
	if err := fill(&r); err != nil {
		return record{}, err
	}
	data, err := r.encode()
	switch {
	case err != nil:
	case !exists:
		secret.ObjectMeta = metav1.ObjectMeta{
			Namespace:       name.Namespace,
			Name:            name.Name,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(machine, infrav1.GroupVersion.WithKind("HostlabMachine"))},
		}
		secret.Data = data
		err = p.Client.Create(ctx, secret)
	case !maps.EqualFunc(secret.Data, data, bytes.Equal):
		secret.Data = data
		err = p.Client.Update(ctx, secret)
	}
	if err != nil {
		return record{}, fmt.Errorf("store Secret %s: %w", name.Name, err)
	}
	return r, nil
}

func (r record) encode() (map[string][]byte, error) {
	overlay, err := json.Marshal(r.overlay)
	data := map[string][]byte{versionKey: []byte(recordVersion), keyKey: r.key, overlayKey: gz.Default.Compress(overlay)}
	if len(r.appendix) > 0 {
		data[appendixKey] = r.appendix
	}
	if r.rootFS.Size > 0 && err == nil {
		data[rootFSKey], err = json.Marshal(r.rootFS)
	}
	return data, err
}

func (p *Publisher) load(ctx context.Context, machine *infrav1.HostlabMachine) (record, error) {
	name, secret := secretKey(machine), &corev1.Secret{}
	if err := p.Live.Get(ctx, name, secret); client.IgnoreNotFound(err) != nil {
		return record{}, fmt.Errorf("read Secret %s: %w", name.Name, err)
	}
	return decodeRecord(name.Name, secret.Data)
}

func decodeRecord(name string, data map[string][]byte) (record, error) {
	version := string(data[versionKey])
	if version != "" && version != recordVersion {
		return record{}, outcome.Blocked(infrav1.MediaLostReason, "Secret %s has version %.16q and this release reads version %s, so the host's image cannot be served: "+
			"run the release that wrote it, or delete the Machine", name, version, recordVersion)
	}
	stored := record{key: data[keyKey], appendix: data[appendixKey]}
	packed, err := gzip.NewReader(bytes.NewReader(data[overlayKey]))
	if section, has := data[rootFSKey]; has && err == nil {
		err = json.Unmarshal(section, &stored.rootFS)
	}
	if err != nil || version == "" || json.NewDecoder(packed).Decode(&stored.overlay) != nil || len(stored.key) < media.KeySize {
		return record{}, outcome.Blocked(infrav1.MediaLostReason, "Secret %s is missing or damaged, so the host's image cannot be served: restore it, or delete the Machine", name)
	}
	return stored, nil
}

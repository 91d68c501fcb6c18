package libvirt

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

const (
	busyRetries = 25
	busyDelay   = 200 * time.Millisecond
)

// Pool is a running directory pool.
type Pool struct {
	client *Client
	ref    golibvirt.StoragePool
	dir    string
	// public lets any user of the hypervisor list and read the volumes.
	public bool
}

// Space is the size of a pool's file system and the room left on it, in bytes.
type Space struct {
	Capacity, Available int64
}

// Name returns libvirt's name for the pool.
func (p *Pool) Name() string { return p.ref.Name }

// Path returns the path of a volume on the hypervisor.
func (p *Pool) Path(volume string) string { return path.Join(p.dir, volume) }

// poolName is the name of a pool that this package makes, which marks it as hostlab's.
func poolName(dir string) string {
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("hostlab-%x", sum[:4])
}

// EnsurePool returns the pool at dir, whoever made it, and makes or starts it if need be.
// A stopped pool is never handed out, because all its volumes would look deleted.
func (c *Client) EnsurePool(ctx context.Context, dir string) (*Pool, error) {
	p := &Pool{client: c, dir: path.Clean(dir)}
	if err := p.ensure(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pool) ensure(ctx context.Context) error {
	return p.client.call(ctx, "set up storage pool "+p.dir, func(l *rpc) (err error) {
		if p.ref, err = l.StoragePoolLookupByTargetPath(p.dir); err == nil {
			return nil // This lookup sees only running pools.
		}
		p.client.storage.Lock()
		defer p.client.storage.Unlock()
		if err = p.setUp(l); err != nil {
			// Another client may have won the race.
			if ref, lookupErr := l.StoragePoolLookupByTargetPath(p.dir); lookupErr == nil {
				p.ref, err = ref, nil
			}
		}
		return err
	})
}

func (p *Pool) setUp(l *rpc) error {
	found, err := p.find(l)
	if err != nil {
		return err
	}
	if !found {
		definition := libvirtxml.StoragePool{Type: "dir", Name: poolName(p.dir), Target: &libvirtxml.StoragePoolTarget{Path: p.dir}}
		if p.public {
			definition.Target.Permissions = &libvirtxml.StoragePoolTargetPermissions{Mode: "0755"}
		}
		document, err := definition.Marshal()
		if err != nil {
			return err
		}
		if p.ref, err = l.StoragePoolDefineXML(document, 0); err != nil {
			// Another client may have defined it, and not started it yet.
			if found, _ = p.find(l); !found {
				return err
			}
		}
	}
	var flags golibvirt.StoragePoolCreateFlags
	if p.ref.Name == poolName(p.dir) {
		flags = golibvirt.StoragePoolCreateWithBuild
	}
	if err := l.StoragePoolCreate(p.ref, flags); err != nil {
		if active, activeErr := l.StoragePoolIsActive(p.ref); activeErr != nil || active == 0 {
			if !found {
				err = errors.Join(err, l.StoragePoolUndefine(p.ref))
			}
			return err
		}
	}
	return l.StoragePoolSetAutostart(p.ref, 1)
}

// find looks among all pools, stopped ones too, since libvirt allows only one for a directory.
func (p *Pool) find(l *rpc) (bool, error) {
	pools, _, err := l.ConnectListAllStoragePools(1, 0)
	if err != nil {
		return false, err
	}
	for _, ref := range pools {
		var definition libvirtxml.StoragePool
		err := decode(&definition)(l.StoragePoolGetXMLDesc(ref, 0))
		if hasCode(err, golibvirt.ErrNoStoragePool) {
			continue
		}
		if err != nil {
			return false, err
		}
		if definition.Target != nil && path.Clean(definition.Target.Path) == p.dir {
			p.ref = ref
			return true, nil
		}
	}
	return false, nil
}

// Refresh makes libvirt read the directory again, and returns the pool's space.
func (p *Pool) Refresh(ctx context.Context) (Space, error) {
	var space Space
	err := p.client.call(ctx, "refresh storage pool "+p.dir, func(l *rpc) error {
		p.client.storage.Lock()
		defer p.client.storage.Unlock()
		if err := whileBusy(func() error { return l.StoragePoolRefresh(p.ref, 0) }); err != nil && !isBusy(err) {
			return err
		}
		// Someone's long copy can keep a pool busy for minutes. The last figures must do until then.
		_, capacity, _, available, err := l.StoragePoolGetInfo(p.ref)
		space = Space{Capacity: int64(capacity), Available: int64(available)}
		return err
	})
	return space, err
}

// RemovePool removes the pool at dir, if EnsurePool made it and it is empty.
// The directory goes too if its name shows that it was made for hostlab.
func (c *Client) RemovePool(ctx context.Context, dir string) error {
	dir = path.Clean(dir)
	return ignoreNotFound(c.call(ctx, "remove storage pool "+dir, func(l *rpc) error {
		c.storage.Lock()
		defer c.storage.Unlock()
		ref, err := l.StoragePoolLookupByName(poolName(dir))
		if err != nil {
			return err
		}
		active, err := l.StoragePoolIsActive(ref)
		if err != nil {
			return err
		}
		if active == 1 {
			if err := whileBusy(func() error { return l.StoragePoolRefresh(ref, 0) }); err != nil {
				return err
			}
			if volumes, err := l.StoragePoolNumOfVolumes(ref); err != nil || volumes > 0 {
				return err
			}
			if err := l.StoragePoolDestroy(ref); err != nil {
				return err
			}
		}
		if strings.HasPrefix(path.Base(dir), "hostlab") {
			// This is an rmdir. It is right to fail for a mount point, or where files have appeared.
			_ = l.StoragePoolDelete(ref, golibvirt.StoragePoolDeleteNormal)
		}
		return l.StoragePoolUndefine(ref)
	}))
}

// whileBusy repeats do for a few seconds while another client works on a volume.
func whileBusy(do func() error) error {
	err := do()
	for try := 0; try < busyRetries && isBusy(err); try++ {
		time.Sleep(busyDelay)
		err = do()
	}
	return err
}

func isBusy(err error) bool {
	return err != nil && strings.Contains(err.Error(), "asynchronous jobs running")
}

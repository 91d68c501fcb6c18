package libvirt

import (
	"context"
	"strings"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// DiskFormat is the format of a disk file. It is always stated, since probing lets a guest choose it.
type DiskFormat string

// The formats of disk files.
const (
	FormatRaw   DiskFormat = "raw"
	FormatQCOW2 DiskFormat = "qcow2"
)

// File is a disk file on the hypervisor.
type File struct {
	Path   string
	Format DiskFormat
}

// Volumes lists the volumes whose names start with prefix.
func (p *Pool) Volumes(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	err := p.client.call(ctx, "list volumes", func(l *rpc) error {
		volumes, _, err := l.StoragePoolListAllVolumes(p.ref, 1, 0)
		for _, volume := range volumes {
			if strings.HasPrefix(volume.Name, prefix) {
				names = append(names, volume.Name)
			}
		}
		return err
	})
	return names, err
}

// CreateEmpty makes a file of no length, unless it exists.
func (p *Pool) CreateEmpty(ctx context.Context, name string) error {
	err := p.create(ctx, volumeXML(name, FormatRaw, 0))
	if hasCode(err, golibvirt.ErrStorageVolExist) {
		return nil
	}
	return err
}

// CreateDisk makes a thin qcow2 disk: a copy-on-write layer over backing, or empty if backing is nil.
func (p *Pool) CreateDisk(ctx context.Context, name string, size int64, backing *File) error {
	volume := volumeXML(name, FormatQCOW2, size)
	volume.Target.Compat = "1.1" // libvirt's default is the old format, which cannot discard.
	if backing != nil {
		volume.BackingStore = &libvirtxml.StorageVolumeBackingStore{
			Path:   backing.Path,
			Format: &libvirtxml.StorageVolumeTargetFormat{Type: string(backing.Format)},
		}
	}
	return p.create(ctx, volume)
}

func volumeXML(name string, format DiskFormat, size int64) *libvirtxml.StorageVolume {
	return &libvirtxml.StorageVolume{
		Name:       name,
		Capacity:   &libvirtxml.StorageVolumeSize{Unit: "bytes", Value: uint64(size)},
		Allocation: &libvirtxml.StorageVolumeSize{Unit: "bytes"},
		Target: &libvirtxml.StorageVolumeTarget{
			Format:      &libvirtxml.StorageVolumeTargetFormat{Type: string(format)},
			Permissions: &libvirtxml.StorageVolumeTargetPermissions{Mode: "0600"},
		},
	}
}

func (p *Pool) create(ctx context.Context, volume *libvirtxml.StorageVolume) error {
	if p.public {
		volume.Target.Permissions.Mode = "0644"
	}
	document, err := volume.Marshal()
	if err != nil {
		return err
	}
	return p.client.call(ctx, "create volume "+volume.Name, func(l *rpc) error {
		p.client.storage.RLock()
		defer p.client.storage.RUnlock()
		_, err := l.StorageVolCreateXML(p.ref, document, 0)
		return err
	})
}

// Delete removes volumes, in order. One that is already gone is no error.
func (p *Pool) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		err := p.client.call(ctx, "delete volume "+name, func(l *rpc) error {
			p.client.storage.RLock()
			defer p.client.storage.RUnlock()
			return l.StorageVolDelete(p.volume(name), golibvirt.StorageVolDeleteNormal)
		})
		if ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// DeleteAll removes every volume whose name starts with prefix, also files that libvirt has not listed yet.
func (p *Pool) DeleteAll(ctx context.Context, prefix string) error {
	if _, err := p.Refresh(ctx); err != nil {
		return err
	}
	names, err := p.Volumes(ctx, prefix)
	if err != nil {
		return err
	}
	return p.Delete(ctx, names...)
}

// Size returns the size of a volume as a guest sees it.
func (p *Pool) Size(ctx context.Context, name string) (int64, error) {
	var size uint64
	err := p.client.call(ctx, "read volume "+name, func(l *rpc) (err error) {
		_, size, _, err = l.StorageVolGetInfo(p.volume(name))
		return err
	})
	return int64(size), err
}

// volume refers to a volume without a lookup: the daemon goes by the two names.
func (p *Pool) volume(name string) golibvirt.StorageVol {
	return golibvirt.StorageVol{Pool: p.ref.Name, Name: name, Key: p.Path(name)}
}

// FilesInUse returns the paths that any domain has as a disk, or that back a disk or a volume of
// any running pool. libvirt itself would delete such a file without a word.
func (c *Client) FilesInUse(ctx context.Context) (map[string]bool, error) {
	used := map[string]bool{}
	err := c.call(ctx, "read backing chains", func(l *rpc) error {
		if err := markBackingFiles(l, used); err != nil {
			return err
		}
		return eachDevices(l, func(_ string, devices *libvirtxml.DomainDeviceList) {
			for _, disk := range devices.Disks {
				for layer := (&libvirtxml.DomainDiskBackingStore{Source: disk.Source, BackingStore: disk.BackingStore}); layer != nil; layer = layer.BackingStore {
					if layer.Source != nil && layer.Source.File != nil {
						used[layer.Source.File.File] = true
					}
				}
			}
		})
	})
	return used, err
}

func markBackingFiles(l *rpc, used map[string]bool) error {
	pools, _, err := l.ConnectListAllStoragePools(1, golibvirt.ConnectListStoragePoolsActive)
	if err != nil {
		return err
	}
	for _, pool := range pools {
		volumes, _, err := l.StoragePoolListAllVolumes(pool, 1, 0)
		if err != nil && !hasCode(err, golibvirt.ErrNoStoragePool, golibvirt.ErrOperationInvalid) { // It was removed or stopped meanwhile.
			return err
		}
		for _, volume := range volumes {
			var definition libvirtxml.StorageVolume
			err := decode(&definition)(l.StorageVolGetXMLDesc(volume, 0))
			// A volume that was deleted meanwhile, through libvirt or behind its back, holds nothing.
			if err != nil && !hasCode(err, golibvirt.ErrNoStorageVol) {
				return err
			}
			if definition.BackingStore != nil {
				used[definition.BackingStore.Path] = true
			}
		}
	}
	return nil
}

package libvirt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// ownNetwork finds the network with a mark.
func ownNetwork(l *rpc, mark Mark) (golibvirt.Network, error) {
	ref, err := l.NetworkLookupByUUID(golibvirt.UUID(mark.ID))
	if err != nil {
		return ref, err
	}
	document, err := l.NetworkGetXMLDesc(ref, 0)
	if err != nil {
		return ref, err
	}
	return ref, mark.claim(document)
}

// EnsureNetwork makes the network if it is missing and starts it if it is stopped. One that runs is
// never restarted, which would cut off its guests. A new one that fails to start is removed again.
func (c *Client) EnsureNetwork(ctx context.Context, spec NetworkSpec) error {
	document, err := spec.xml()
	if err != nil {
		return err
	}
	c.networks.Lock()
	defer c.networks.Unlock()

	var ref golibvirt.Network
	var active int32
	var present libvirtxml.Network
	err = c.call(ctx, "read network "+spec.Name, func(l *rpc) (err error) {
		if ref, err = ownNetwork(l, spec.Mark); err != nil {
			return err
		}
		if active, err = l.NetworkIsActive(ref); err != nil {
			return err
		}
		return decode(&present)(l.NetworkGetXMLDesc(ref, 0))
	})
	isNew := errors.Is(err, ErrNotFound)
	if err == nil && !spec.matches(present) {
		// One that never came into use is from an attempt that was cut short, and is defined again.
		if isNew = active == 0 && !slices.ContainsFunc(present.IPs, func(ip libvirtxml.NetworkIP) bool { return len(entries(ip)) > 0 }); !isNew {
			return c.describe("check network "+spec.Name, withKind(ErrDiffers, errors.New("it is in use with another bridge or other subnets")))
		}
	}
	if active == 1 || (err != nil && !isNew) {
		return err
	}

	if len(spec.Gateways) > 0 {
		if _, err := c.EnsurePool(ctx, confDir(spec.Mark)); err != nil {
			return err
		}
		if _, err := c.hostFiles(ctx, spec.Mark); err != nil {
			return err
		}
	}
	err = c.call(ctx, "start network "+spec.Name, func(l *rpc) (err error) {
		if isNew {
			if ref, err = defineNetwork(l, spec, document); err != nil {
				return err
			}
		}
		if err = l.NetworkSetAutostart(ref, 1); err == nil {
			err = l.NetworkCreate(ref)
		}
		return err
	})
	if err != nil && isNew {
		_ = c.removeNetwork(ctx, spec.Mark) // The first error is the one to report.
	}
	return err
}

func defineNetwork(l *rpc, spec NetworkSpec, document string) (golibvirt.Network, error) {
	ref, err := l.NetworkDefineXML(document)
	if err == nil {
		return ref, nil
	}
	if other, lookupErr := l.NetworkLookupByName(spec.Name); lookupErr == nil {
		existing, _ := l.NetworkGetXMLDesc(other, 0) // Without it, the owner reads as unknown.
		if taken := spec.Mark.claim(existing); taken != nil {
			return ref, fmt.Errorf("a network of that name exists, and %w", taken)
		}
	}
	return ref, err
}

// Bridge is the Linux bridge of a network.
type Bridge struct {
	Name   string
	MAC    net.HardwareAddr
	Active bool
	// Serves is true where the network has addresses, and so runs DHCP.
	Serves bool
}

// Bridge describes the bridge of the network with a mark.
func (c *Client) Bridge(ctx context.Context, mark Mark) (Bridge, error) {
	var bridge Bridge
	err := c.call(ctx, "read the bridge of network "+mark.Name, func(l *rpc) error {
		ref, err := ownNetwork(l, mark)
		if err != nil {
			return err
		}
		var network libvirtxml.Network
		if err := decode(&network)(l.NetworkGetXMLDesc(ref, 0)); err != nil {
			return err
		}
		if network.Bridge == nil || network.MAC == nil {
			return errors.New("someone has removed it from the network's definition")
		}
		active, err := l.NetworkIsActive(ref)
		if err != nil {
			return err
		}
		bridge = Bridge{Name: network.Bridge.Name, Active: active == 1, Serves: len(network.IPs) > 0}
		bridge.MAC, err = net.ParseMAC(network.MAC.Address)
		return err
	})
	return bridge, err
}

// NetworkUsers names the domains, running or not, that are attached to the network with a mark.
func (c *Client) NetworkUsers(ctx context.Context, mark Mark) ([]string, error) {
	var users []string
	err := c.call(ctx, "list the VMs on network "+mark.Name, func(l *rpc) error {
		ref, err := ownNetwork(l, mark)
		if err != nil {
			return err
		}
		bridge, err := l.NetworkGetBridgeName(ref)
		if err != nil {
			return err
		}
		return eachDevices(l, func(domain string, devices *libvirtxml.DomainDeviceList) {
			if slices.ContainsFunc(devices.Interfaces, func(nic libvirtxml.DomainInterface) bool {
				return nic.Source != nil && (nic.Source.Network != nil && nic.Source.Network.Network == ref.Name ||
					nic.Source.Bridge != nil && nic.Source.Bridge.Bridge == bridge)
			}) {
				users = append(users, domain)
			}
		})
	})
	return users, ignoreNotFound(err)
}

// RemoveNetwork removes the network with a mark, and its dnsmasq files.
func (c *Client) RemoveNetwork(ctx context.Context, mark Mark) error {
	c.networks.Lock()
	defer c.networks.Unlock()
	return c.removeNetwork(ctx, mark)
}

func (c *Client) removeNetwork(ctx context.Context, mark Mark) error {
	err := c.call(ctx, "remove network "+mark.Name, func(l *rpc) error {
		ref, err := ownNetwork(l, mark)
		if err != nil {
			return err
		}
		active, err := l.NetworkIsActive(ref)
		if err == nil && active == 1 {
			err = l.NetworkDestroy(ref)
		}
		if err != nil {
			return err
		}
		return l.NetworkUndefine(ref)
	})
	if ignoreNotFound(err) != nil {
		return err
	}
	for _, dir := range []string{confDir(mark), hostsDir(mark)} {
		pool, err := c.EnsurePool(ctx, dir)
		if err != nil {
			return err
		}
		if err := pool.DeleteAll(ctx, ""); err != nil {
			return err
		}
		if err := c.RemovePool(ctx, dir); err != nil {
			return err
		}
	}
	return nil
}

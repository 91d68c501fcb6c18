package libvirt

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Occupant is a reservation or a lease that a network has for an address.
type Occupant struct {
	MAC  string
	Name string
	// Expires is zero for a reservation.
	Expires time.Time
}

// String describes the occupant for a person.
func (o Occupant) String() string {
	who := strings.TrimSpace(o.Name + " " + o.MAC)
	if o.Expires.IsZero() {
		return "a DHCP reservation for " + who
	}
	return fmt.Sprintf("a DHCP lease to %s until %s", who, o.Expires.UTC().Format(time.RFC3339))
}

// definitions are the two that a network has: the running one, and the one it has after a reboot.
// They can differ, so each is read and changed by itself.
var definitions = []struct {
	read   golibvirt.NetworkXMLFlags
	update golibvirt.NetworkUpdateFlags
}{
	{0, golibvirt.NetworkUpdateAffectCurrent},
	{golibvirt.NetworkXMLInactive, golibvirt.NetworkUpdateAffectConfig},
}

// Occupants returns the addresses that the network with a mark has reserved or leased, for anyone.
func (c *Client) Occupants(ctx context.Context, mark Mark) (map[netip.Addr]Occupant, error) {
	occupants := map[netip.Addr]Occupant{}
	add := func(address string, occupant Occupant) {
		if parsed, err := netip.ParseAddr(address); err == nil {
			occupants[parsed] = occupant
		}
	}
	// libvirt would make this wait for a change under way in any case, and meanwhile keep one of the few calls from others.
	c.networks.Lock()
	defer c.networks.Unlock()
	err := c.call(ctx, "read the DHCP state of network "+mark.Name, func(l *rpc) error {
		ref, err := ownNetwork(l, mark)
		if err != nil {
			return err
		}
		leases, _, err := l.NetworkGetDhcpLeases(ref, nil, 1, 0)
		if err != nil {
			return err
		}
		for _, lease := range leases {
			// An IPv6 lease blocks nothing, since guests are given their IPv6 address statically.
			if golibvirt.IPAddrType(lease.Type) == golibvirt.IPAddrTypeIpv4 {
				add(lease.Ipaddr, Occupant{MAC: strings.Join(lease.Mac, ""), Expires: time.Unix(lease.Expirytime, 0)})
			}
		}
		for _, definition := range definitions {
			var network libvirtxml.Network
			if err := decode(&network)(l.NetworkGetXMLDesc(ref, uint32(definition.read))); err != nil {
				return err
			}
			for _, ip := range network.IPs {
				for _, entry := range entries(ip) {
					add(entry.IP, Occupant{MAC: strings.ToLower(entry.MAC), Name: entry.Name})
				}
			}
		}
		return nil
	})
	return occupants, err
}

// entries are the reservations in a subnet.
func entries(ip libvirtxml.NetworkIP) []libvirtxml.NetworkDHCPHost {
	if ip.DHCP == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(ip.DHCP.Hosts), func(entry libvirtxml.NetworkDHCPHost) bool { return entry.MAC == nobodysMAC })
}

// Leased returns the addresses that a MAC has taken from the network with a mark, and not let expire.
func (c *Client) Leased(ctx context.Context, mark Mark, mac net.HardwareAddr) ([]netip.Addr, error) {
	var addresses []netip.Addr
	err := c.call(ctx, "read the leases of network "+mark.Name, func(l *rpc) error {
		ref, err := ownNetwork(l, mark)
		if err != nil {
			return err
		}
		leases, _, err := l.NetworkGetDhcpLeases(ref, golibvirt.OptString{mac.String()}, 1, 0)
		for _, lease := range leases {
			if address, err := netip.ParseAddr(lease.Ipaddr); err == nil {
				addresses = append(addresses, address)
			}
		}
		return err
	})
	return addresses, err
}

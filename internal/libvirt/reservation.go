package libvirt

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Reservation gives an address to a MAC. Name, if set, is also answered by DNS.
// DHCPv6 knows no MACs, so an IPv6 reservation goes by Name.
type Reservation struct {
	MAC     net.HardwareAddr
	Address netip.Addr
	Name    string
}

func (r Reservation) entry() libvirtxml.NetworkDHCPHost {
	entry := libvirtxml.NetworkDHCPHost{Name: r.Name, IP: r.Address.String()}
	if r.Address.Is4() {
		entry.MAC = r.MAC.String()
	}
	return entry
}

func (r Reservation) is(entry libvirtxml.NetworkDHCPHost) bool {
	own := r.entry()
	return entry.IP == own.IP && entry.Name == own.Name && strings.EqualFold(entry.MAC, own.MAC)
}

// clash returns ErrTaken if another reservation has r's address, MAC or name.
func (r Reservation) clash(present []libvirtxml.NetworkDHCPHost) error {
	want := r.entry()
	for _, have := range present {
		if !r.is(have) && (have.IP == want.IP || want.MAC != "" && strings.EqualFold(have.MAC, want.MAC) || want.Name != "" && have.Name == want.Name) {
			return withKind(ErrTaken, fmt.Errorf("%s clashes with %s at %s",
				Occupant{MAC: want.MAC, Name: want.Name}, Occupant{MAC: have.MAC, Name: have.Name}, have.IP))
		}
	}
	return nil
}

// Reserve adds a reservation unless it is there. It returns ErrTaken if another one has its address, MAC or name.
func (c *Client) Reserve(ctx context.Context, mark Mark, r Reservation) error {
	c.networks.Lock()
	defer c.networks.Unlock()
	live, saved, err := c.readSubnet(ctx, mark, r.Address)
	if err != nil {
		return err
	}
	if err := r.clash(slices.Concat(live.entries, saved.entries)); err != nil {
		return c.describe(fmt.Sprintf("reserve %s in network %s", r.Address, mark.Name), err)
	}
	if live.exists() && !live.has(r) {
		if err := c.serve(ctx, r, live, saved); err != nil {
			return err
		}
	}
	// The saved entry comes last, so it shows that the rest is done.
	return saved.add(ctx, r)
}

// serve makes a running network answer for r, where it can by a host file.
func (c *Client) serve(ctx context.Context, r Reservation, live, saved subnet) error {
	if r.Address.Is6() {
		return live.add(ctx, r) // Only a live entry makes libvirt set dnsmasq up for DHCPv6.
	}
	files, err := c.hostFiles(ctx, live.mark)
	if err != nil {
		return err
	}
	if !saved.has(r) {
		if err := files.keep(ctx, saved.entries); err != nil {
			return err
		}
		return files.add(ctx, r)
	}
	if present, err := files.has(ctx, r); present || err != nil {
		return err
	}
	// The file was lost. Beside the saved entry, a new one that is cut short would pass for whole.
	return live.add(ctx, r)
}

// Unreserve removes exactly this reservation, if it is there.
func (c *Client) Unreserve(ctx context.Context, mark Mark, r Reservation) error {
	c.networks.Lock()
	defer c.networks.Unlock()
	live, saved, err := c.readSubnet(ctx, mark, r.Address)
	if err != nil {
		return ignoreNotFound(err)
	}
	for _, definition := range []subnet{live, saved} {
		if err := definition.remove(ctx, r); err != nil {
			return err
		}
	}
	if r.Address.Is6() {
		return nil
	}
	files, err := c.hostFiles(ctx, mark)
	if err != nil {
		return err
	}
	if err := files.keep(ctx, slices.DeleteFunc(saved.entries, r.is)); err != nil {
		return err
	}
	// A dnsmasq that will not start serves nothing, and reads the files when it does.
	if err := files.reload(ctx); !isDnsmasqFailure(err) {
		return err
	}
	return nil
}

// isDnsmasqFailure knows the error by its text, since libvirt has one code for the failure of any child process.
func isDnsmasqFailure(err error) bool {
	return hasCode(err, golibvirt.ErrInternalError) && strings.Contains(err.Error(), "dnsmasq --conf-file")
}

// subnet is the DHCP entries for one address family, in one of a network's definitions.
// The zero value stands for the live definition of a stopped network.
type subnet struct {
	client     *Client
	mark       Mark
	ref        golibvirt.Network
	definition golibvirt.NetworkUpdateFlags
	index      int
	entries    []libvirtxml.NetworkDHCPHost
}

func (c *Client) readSubnet(ctx context.Context, mark Mark, address netip.Addr) (live, saved subnet, err error) {
	err = c.call(ctx, "read the reservations of network "+mark.Name, func(l *rpc) error {
		ref, err := ownNetwork(l, mark)
		if err != nil {
			return err
		}
		read := func(flags golibvirt.NetworkXMLFlags, definition golibvirt.NetworkUpdateFlags) (subnet, error) {
			var network libvirtxml.Network
			if err := decode(&network)(l.NetworkGetXMLDesc(ref, uint32(flags))); err != nil {
				return subnet{}, err
			}
			// Left to itself, libvirt takes the first <ip>, whatever its family.
			index := slices.IndexFunc(network.IPs, func(ip libvirtxml.NetworkIP) bool { return (ip.Family == "ipv6") == address.Is6() })
			if index < 0 {
				return subnet{}, withKind(ErrNotFound, fmt.Errorf("the network has no subnet for %s", address))
			}
			return subnet{c, mark, ref, definition, index, entries(network.IPs[index])}, nil
		}
		if saved, err = read(golibvirt.NetworkXMLInactive, golibvirt.NetworkUpdateAffectConfig); err != nil {
			return err
		}
		active, err := l.NetworkIsActive(ref)
		if err == nil && active == 1 {
			live, err = read(0, golibvirt.NetworkUpdateAffectLive)
		}
		return err
	})
	return live, saved, err
}

func (s subnet) exists() bool { return s.client != nil }

func (s subnet) has(r Reservation) bool { return slices.ContainsFunc(s.entries, r.is) }

func (s subnet) add(ctx context.Context, r Reservation) error {
	if s.has(r) {
		return nil
	}
	return s.update(ctx, "reserve", golibvirt.NetworkUpdateCommandAddLast, r)
}

func (s subnet) remove(ctx context.Context, r Reservation) error {
	if !s.has(r) {
		return nil
	}
	return s.update(ctx, "release", golibvirt.NetworkUpdateCommandDelete, r)
}

func (s subnet) update(ctx context.Context, verb string, command golibvirt.NetworkUpdateCommand, r Reservation) error {
	document, err := new(r.entry()).Marshal()
	if err != nil {
		return err
	}
	return s.client.call(ctx, fmt.Sprintf("%s %s in network %s", verb, r.Address, s.mark.Name), func(l *rpc) error {
		// Old daemons expect two arguments swapped, which only the Compat call allows for.
		return l.NetworkUpdateCompat(s.ref, command, golibvirt.NetworkSectionIPDhcpHost, int32(s.index), document, s.definition)
	})
}

package libvirt

import (
	"net/netip"
	"slices"

	"libvirt.org/go/libvirtxml"
)

// Forward says how traffic leaves a network.
type Forward string

// The ways in which traffic leaves a network.
const (
	ForwardNone  Forward = ""
	ForwardNAT   Forward = "nat"
	ForwardRoute Forward = "route"
)

// NetworkSpec describes a network with DHCP and DNS or, if it has no Gateways, a bare bridge.
type NetworkSpec struct {
	Mark    Mark
	Name    string
	Bridge  string
	Forward Forward
	// Gateways are the hypervisor's addresses, each with the length of its subnet.
	Gateways   []netip.Prefix
	Domain     string
	Forwarders []netip.Addr
	// FirstDynamic and LastDynamic bound the IPv4 addresses that are leased to anyone. If they are
	// zero, only reserved MACs get an answer, so no stranger's lease can hold an address.
	FirstDynamic, LastDynamic netip.Addr
}

// dnsmasqDir is a pool that the network's dnsmasq reads. It lies beside dnsmasq's own
// files, not among the disks, so that the network starts even when those are not mounted.
func dnsmasqDir(mark Mark, suffix string) string {
	return "/var/lib/libvirt/dnsmasq/hostlab-" + mark.ID.String() + "." + suffix
}

// confDir has further *.conf files.
func confDir(mark Mark) string { return dnsmasqDir(mark, "d") }

// nobodysMAC holds the gateway's address in a DHCP entry that never goes. Only for a network with an entry
// does libvirt turn DHCP on, and add the firewall rule that fills in the checksums of its replies.
const nobodysMAC = "00:00:00:00:00:00"

// dnsmasqOptions are there from the start, because a running network cannot take any.
func (s NetworkSpec) dnsmasqOptions() *libvirtxml.NetworkDnsmasqOptions {
	values := []string{"conf-dir=" + confDir(s.Mark) + ",*.conf"}
	for _, gateway := range s.Gateways {
		if gateway.Addr().Is4() {
			values = append(values, "dhcp-hostsfile="+hostsDir(s.Mark))
		}
	}
	var options libvirtxml.NetworkDnsmasqOptions
	for _, value := range append(values, s.strangers()) {
		options.Option = append(options.Option, libvirtxml.NetworkDnsmasqOption{Value: value})
	}
	return &options
}

// strangers is the dnsmasq option that says how to treat MACs with no reservation.
func (s NetworkSpec) strangers() string {
	if !s.FirstDynamic.IsValid() {
		// Even with nothing to offer, dnsmasq would refuse them the leases that another server offers.
		return "dhcp-ignore=tag:!known"
	}
	// Given a <range>, libvirt would limit all leases, reserved ones too, to its size.
	return "dhcp-range=" + s.FirstDynamic.String() + "," + s.LastDynamic.String()
}

func (s NetworkSpec) xml() (string, error) {
	mark, err := s.Mark.encode()
	if err != nil {
		return "", err
	}
	n := libvirtxml.Network{
		Name:     s.Name,
		UUID:     s.Mark.ID.String(),
		Metadata: &libvirtxml.NetworkMetadata{XML: mark},
		Bridge:   &libvirtxml.NetworkBridge{Name: s.Bridge, STP: "off", Delay: "0"},
	}
	if len(s.Gateways) == 0 {
		n.IPv6 = "yes" // Otherwise libvirt's firewall rules let only IPv4 cross the bridge.
		return n.Marshal()
	}

	n.Domain, n.DNS = &libvirtxml.NetworkDomain{Name: s.Domain, LocalOnly: "yes"}, &libvirtxml.NetworkDNS{}
	n.DnsmasqOptions = s.dnsmasqOptions()
	if s.Forward != ForwardNone {
		n.Forward = &libvirtxml.NetworkForward{Mode: string(s.Forward)}
	}
	if s.Forward == ForwardNAT && slices.ContainsFunc(s.Gateways, func(p netip.Prefix) bool { return p.Addr().Is6() }) {
		n.Forward.NAT = &libvirtxml.NetworkForwardNAT{IPv6: "yes"}
	}
	for _, forwarder := range s.Forwarders {
		n.DNS.Forwarders = append(n.DNS.Forwarders, libvirtxml.NetworkDNSForwarder{Addr: forwarder.String()})
	}
	for _, gateway := range s.Gateways {
		ip := libvirtxml.NetworkIP{Family: "ipv4", Address: gateway.Addr().String(), Prefix: uint(gateway.Bits())}
		if gateway.Addr().Is6() {
			ip.Family = "ipv6"
		} else {
			ip.DHCP = &libvirtxml.NetworkDHCP{Hosts: []libvirtxml.NetworkDHCPHost{{MAC: nobodysMAC, IP: ip.Address}}}
		}
		n.IPs = append(n.IPs, ip)
	}
	return n.Marshal()
}

// matches reports whether a network has the bridge and the addresses that guests are set up for.
func (s NetworkSpec) matches(n libvirtxml.Network) bool {
	return n.Bridge != nil && n.Bridge.Name == s.Bridge && len(n.IPs) == len(s.Gateways) &&
		!slices.ContainsFunc(n.IPs, func(ip libvirtxml.NetworkIP) bool {
			address, _ := netip.ParseAddr(ip.Address) // If it is malformed, it matches nothing.
			return !slices.Contains(s.Gateways, netip.PrefixFrom(address, int(ip.Prefix)))
		})
}

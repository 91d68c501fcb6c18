package libvirt

import (
	"context"
	"slices"
	"strings"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// hostFiles is a pool with a file for each IPv4 reservation that was made while its network ran, which
// dnsmasq reads. They stand in for live DHCP entries, because for each of those libvirt takes all of
// the network's firewall rules down and up again, which lasts as long as the start of a VM.
type hostFiles struct {
	pool    *Pool
	network Mark
}

func hostsDir(mark Mark) string { return dnsmasqDir(mark, "hosts") }

func (c *Client) hostFiles(ctx context.Context, mark Mark) (hostFiles, error) {
	// dnsmasq reads them again after it has given up root.
	files := hostFiles{&Pool{client: c, dir: hostsDir(mark), public: true}, mark}
	return files, files.pool.ensure(ctx)
}

func (f hostFiles) has(ctx context.Context, r Reservation) (bool, error) {
	_, err := f.pool.Size(ctx, r.Address.String())
	return err == nil, ignoreNotFound(err)
}

func (f hostFiles) add(ctx context.Context, r Reservation) error {
	line := strings.TrimSuffix(r.MAC.String()+","+r.Address.String()+","+r.Name, ",") + "\n"
	if err := f.pool.Upload(ctx, r.Address.String(), strings.NewReader(line), int64(len(line))); err != nil {
		return err
	}
	return f.reload(ctx)
}

// keep deletes the files of all other addresses.
func (f hostFiles) keep(ctx context.Context, entries []libvirtxml.NetworkDHCPHost) error {
	addresses, err := f.pool.Volumes(ctx, "")
	if err != nil {
		return err
	}
	return f.pool.Delete(ctx, slices.DeleteFunc(addresses, func(address string) bool {
		return slices.ContainsFunc(entries, func(entry libvirtxml.NetworkDHCPHost) bool { return entry.IP == address })
	})...)
}

// reload adds and removes a DNS name, for which libvirt does no more than tell dnsmasq to read its files again.
func (f hostFiles) reload(ctx context.Context) error {
	// libvirt would also remove another name of the same address, so this is one that nobody uses, from the discard prefix.
	name := libvirtxml.NetworkDNSHost{IP: "100::686f:7374:6c61:6200", Hostnames: []libvirtxml.NetworkDNSHostHostname{{Hostname: "reload.hostlab.invalid"}}}
	document, err := name.Marshal()
	if err != nil {
		return err
	}
	return f.pool.client.call(ctx, "reload the reservations of network "+f.network.Name, func(l *rpc) error {
		ref := golibvirt.Network{UUID: golibvirt.UUID(f.network.ID)}
		update := func(command golibvirt.NetworkUpdateCommand) error {
			return l.NetworkUpdateCompat(ref, command, golibvirt.NetworkSectionDNSHost, -1, document, golibvirt.NetworkUpdateAffectCurrent)
		}
		// A reload that was cut short has left the name, and then to remove it is enough.
		if err := update(golibvirt.NetworkUpdateCommandAddLast); err != nil && !hasCode(err, golibvirt.ErrOperationInvalid) {
			return err
		}
		return update(golibvirt.NetworkUpdateCommandDelete)
	})
}

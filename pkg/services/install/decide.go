package install

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/protocol"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/seed"
)

const (
	// noStamp is how a user confirms the wipe of a disk whose stamp is gone.
	noStamp = "none"
	// laterStamp is how a user confirms the wipe of a root disk beside one that a later release has stamped.
	laterStamp = "later"
)

func hintsOf(root infrav1.RootDevice) protocol.Hints {
	return protocol.Hints{
		Serial: root.Serial, WWN: root.WWN, Path: root.Path, Model: root.Model,
		MinBytes: int64(root.MinSizeGiB) << 30, MaxBytes: int64(root.MaxSizeGiB) << 30,
	}
}

func rootOf(p infrav1.Provisioning) protocol.DiskID {
	return protocol.DiskID{Serial: p.DiskSerial, WWN: p.DiskWWN}
}

// shows reports whether a stamp is the evidence of an action for a holder. It does not matter for whom a disk was cleaned.
func shows(stamp protocol.Stamp, action protocol.Action, holder infrav1.ID) bool {
	if action == protocol.Install {
		return stamp == protocol.Stamp{Action: action, ID: string(holder)}
	}
	return !stamp.Used && (stamp.Action == action || stamp.Action == protocol.CleanFull)
}

func afterInspection(h *infrav1.HostlabHost, root protocol.Disk) infrav1.HostState {
	holder := h.Spec.Provisioning.HolderID
	if h.Spec.Cleaning == infrav1.CleaningDisabled || shows(root.Stamp, protocol.Action(h.Spec.Cleaning), holder) || shows(root.Stamp, protocol.Install, holder) {
		return infrav1.HostInstalling
	}
	return infrav1.HostCleaning
}

// checkStamps refuses disks that show that the host's record is not the whole truth, unless the user has confirmed each.
func checkStamps(h *infrav1.HostlabHost, disks ...protocol.Disk) error {
	p, confirmed := h.Spec.Provisioning, confirmations(h)
	var unexpected, facts []string
	for _, disk := range disks {
		id, fact := disk.Stamp.ID, "has the stamp of an install that this plane does not know"
		switch {
		case disk.LaterStamp:
			id, fact = laterStamp, "was stamped by a later release"
		case disk.Stamp == protocol.Stamp{} && p.State == infrav1.HostDeprovisioning:
			id, fact = noStamp, "has lost the stamp of its install"
		case disk.Stamp.Used:
			// A first cleaning is for just such a disk, unless the stamp shows that this holder is past it.
			if p.State == infrav1.HostInspecting || (p.State == infrav1.HostCleaning && id != string(p.HolderID)) {
				continue
			}
			fact = "was cleaned by " + id + " and has been used since"
		case disk.Stamp.Action != protocol.Install || id == string(p.HolderID) || id == string(p.StampID):
			continue
		}
		unexpected, facts = append(unexpected, id), append(facts, "disk "+disk.DiskID.String()+" "+fact)
	}
	if !slices.ContainsFunc(unexpected, func(id string) bool { return !slices.Contains(confirmed, id) }) {
		return nil
	}
	// The command replaces the annotation, so it repeats what stands for other disks.
	ids := slices.Compact(slices.Sorted(slices.Values(append(unexpected, confirmed...))))
	return outcome.Blocked(infrav1.UnexpectedStampReason, "nothing is written to HostlabHost %s, since %s: an old backup may have been restored, or another plane may use the server. "+
		"If its data may go, run: kubectl annotate --overwrite -n %s hostlabhost %[1]s %[4]s=%[5]s",
		h.Name, strings.Join(facts, " and "), h.Namespace, infrav1.ConfirmWipeAnnotation, strings.Join(ids, ","))
}

func confirmations(h *infrav1.HostlabHost) []string {
	return strings.Fields(strings.ReplaceAll(h.Annotations[infrav1.ConfirmWipeAnnotation], ",", " "))
}

// spendConfirmation keeps only what is confirmed for disks other than the root disk: their stamps are still there at the next claim.
func spendConfirmation(h *infrav1.HostlabHost, disks []protocol.Disk) {
	root := rootOf(h.Spec.Provisioning)
	kept := slices.DeleteFunc(confirmations(h), func(id string) bool {
		return !slices.ContainsFunc(disks, func(d protocol.Disk) bool {
			return d.DiskID != root && (shows(d.Stamp, protocol.Install, infrav1.ID(id)) || (d.LaterStamp && id == laterStamp))
		})
	})
	if len(kept) == 0 {
		delete(h.Annotations, infrav1.ConfirmWipeAnnotation)
		return
	}
	h.Annotations[infrav1.ConfirmWipeAnnotation] = strings.Join(kept, ",")
}

// sameChecksum ignores case, and the algorithm's name, which the length implies.
func sameChecksum(a, b string) bool {
	digits := func(checksum string) string { return checksum[strings.Index(checksum, ":")+1:] }
	return strings.EqualFold(digits(a), digits(b))
}

// checkImage refuses an image other than the one that is on the disk.
func checkImage(h *infrav1.HostlabHost, wanted infrav1.Image) error {
	written := h.Spec.Provisioning.ImageChecksum
	if written == "" || sameChecksum(written, wanted.Checksum) {
		return nil
	}
	return outcome.Blocked(infrav1.InvalidSpecReason, "the image was changed after the one with checksum %s was written to HostlabHost %s: "+
		"change it back, or delete the Machine or hypervisor that holds the host", written, h.Name)
}

func checksumOf(nics []infrav1.Interface) string {
	text, _ := json.Marshal(nics) // They hold only strings.
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// checkInterfaces refuses interfaces other than those with which the disk is written.
func checkInterfaces(h *infrav1.HostlabHost, wanted []infrav1.Interface) error {
	if recorded := h.Spec.Provisioning.InterfacesChecksum; recorded == "" || recorded == checksumOf(wanted) {
		return nil
	}
	return outcome.Blocked(infrav1.InvalidSpecReason, "spec.interfaces was changed after the install on HostlabHost %s began: change it back, or delete the Machine", h.Name)
}

// networkOf returns the static address of the primary interface, or nil if that uses DHCP.
func networkOf(nics []seed.Interface) *infrav1.AgentNetwork {
	if len(nics) == 0 || nics[0].DHCP4 || len(nics[0].Addresses) == 0 {
		return nil
	}
	nic, address := nics[0], nics[0].Addresses[0]
	network := &infrav1.AgentNetwork{MACAddress: infrav1.MACAddress(nic.MAC.String()), Address: address.String()}
	if i := slices.IndexFunc(nic.Gateways, func(gateway netip.Addr) bool { return gateway.Is4() == address.Addr().Is4() }); i >= 0 {
		network.Gateway = nic.Gateways[i].String()
	}
	for _, server := range nic.Nameservers {
		network.Nameservers = append(network.Nameservers, server.String())
	}
	return network
}

// staticOf reads back what networkOf wrote. Without a sound address, the agent uses DHCP.
func staticOf(network *infrav1.AgentNetwork) (static protocol.Network) {
	if network == nil {
		return static
	}
	static.MAC = string(network.MACAddress)
	static.Address, _ = netip.ParsePrefix(network.Address)
	static.Gateway, _ = netip.ParseAddr(network.Gateway)
	for _, text := range network.Nameservers {
		if server, err := netip.ParseAddr(text); err == nil {
			static.Nameservers = append(static.Nameservers, server)
		}
	}
	return static
}

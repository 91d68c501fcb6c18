package install

import (
	"testing"

	. "github.com/onsi/gomega"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/protocol"
)

func stamped(action protocol.Action, id string) protocol.Disk {
	return protocol.Disk{Stamp: protocol.Stamp{Action: action, ID: id}}
}

func reused(id string) protocol.Disk {
	return protocol.Disk{Stamp: protocol.Stamp{Action: protocol.CleanFull, ID: id, Used: true}}
}

func TestADiskIsCleanedUnlessItsStampShowsThatThereIsNoNeed(t *testing.T) {
	for name, c := range map[string]struct {
		cleaning infrav1.Cleaning
		disk     protocol.Disk
		want     infrav1.HostState
	}{
		"unknown":                    {infrav1.CleaningMetadata, protocol.Disk{}, infrav1.HostCleaning},
		"cleaning disabled":          {infrav1.CleaningDisabled, protocol.Disk{}, infrav1.HostInstalling},
		"cleaned":                    {infrav1.CleaningMetadata, stamped(protocol.CleanMetadata, "last"), infrav1.HostInstalling},
		"cleaned more than is asked": {infrav1.CleaningMetadata, stamped(protocol.CleanFull, "last"), infrav1.HostInstalling},
		"cleaned less than is asked": {infrav1.CleaningFull, stamped(protocol.CleanMetadata, "last"), infrav1.HostCleaning},
		"cleaned, and used since":    {infrav1.CleaningMetadata, reused("last"), infrav1.HostCleaning},
		"the last holder's install":  {infrav1.CleaningMetadata, stamped(protocol.Install, "last"), infrav1.HostCleaning},
		"this holder's install":      {infrav1.CleaningFull, stamped(protocol.Install, "this"), infrav1.HostInstalling},
	} {
		h := &infrav1.HostlabHost{Spec: infrav1.HostlabHostSpec{Cleaning: c.cleaning, Provisioning: infrav1.Provisioning{HolderID: "this"}}}
		NewWithT(t).Expect(afterInspection(h, c.disk)).To(Equal(c.want), name)
	}
}

func TestOnlyAnExpectedOrConfirmedStampMayBeOverwritten(t *testing.T) {
	foreign := stamped(protocol.Install, "other")
	for name, c := range map[string]struct {
		state     infrav1.HostState
		disk      protocol.Disk
		confirmed string
		allowed   bool
	}{
		"none at first use":              {infrav1.HostInspecting, protocol.Disk{}, "", true},
		"the last holder's":              {infrav1.HostInspecting, stamped(protocol.Install, "last"), "", true},
		"this holder's":                  {infrav1.HostDeprovisioning, stamped(protocol.Install, "this"), "", true},
		"anyone's cleaning":              {infrav1.HostDeprovisioning, stamped(protocol.CleanFull, "other"), "", true},
		"another's":                      {infrav1.HostInspecting, foreign, "", false},
		"another's after a go-ahead":     {infrav1.HostErasing, foreign, "", false},
		"another's, confirmed":           {infrav1.HostInspecting, foreign, "third, other", true},
		"another's, wrongly confirmed":   {infrav1.HostDeprovisioning, foreign, "none,true", false},
		"lost":                           {infrav1.HostDeprovisioning, protocol.Disk{}, "", false},
		"reused before a claim":          {infrav1.HostInspecting, reused("other"), "", true},
		"reused before a first cleaning": {infrav1.HostCleaning, reused("other"), "", true},
		"reused after this cleaning":     {infrav1.HostCleaning, reused("this"), "", false},
		"reused before an install":       {infrav1.HostInstalling, reused("last"), "", false},
		"reused before a deletion":       {infrav1.HostDeprovisioning, reused("this"), "none", false},
		"reused before an erasure":       {infrav1.HostErasing, reused("this"), "", false},
		"reused, confirmed":              {infrav1.HostErasing, reused("this"), "this", true},
		"lost to an install cut off":     {infrav1.HostInstalling, protocol.Disk{}, "", true},
		"lost, confirmed":                {infrav1.HostDeprovisioning, protocol.Disk{}, "none", true},
		"lost to a cleaning cut off":     {infrav1.HostErasing, protocol.Disk{}, "", true},
	} {
		h := &infrav1.HostlabHost{Spec: infrav1.HostlabHostSpec{Provisioning: infrav1.Provisioning{State: c.state, HolderID: "this", StampID: "last"}}}
		h.Annotations = map[string]string{infrav1.ConfirmWipeAnnotation: c.confirmed}
		NewWithT(t).Expect(checkStamps(h, c.disk) == nil).To(Equal(c.allowed), name)
	}
}

func TestOnlyTheConfirmationsOfOtherDisksOutlastAWrite(t *testing.T) {
	root, data := stamped(protocol.Install, "this"), stamped(protocol.Install, "other")
	root.Serial, data.Serial = "ROOT", "DATA"
	for confirmed, want := range map[string][]string{"": nil, "old,none,this": nil, "other": {"other"}, "old, other": {"other"}} {
		h := &infrav1.HostlabHost{Spec: infrav1.HostlabHostSpec{Provisioning: infrav1.Provisioning{DiskSerial: "ROOT"}}}
		h.Annotations = map[string]string{infrav1.ConfirmWipeAnnotation: confirmed}
		spendConfirmation(h, []protocol.Disk{root, data})
		NewWithT(t).Expect(h.Annotations).To(ConsistOf(want), confirmed)
	}
}

func TestAnImageCannotBeChangedOnceItIsWritten(t *testing.T) {
	h := &infrav1.HostlabHost{Spec: infrav1.HostlabHostSpec{Usage: infrav1.HostAvailable, Provisioning: infrav1.Provisioning{ImageChecksum: "sha256:ab"}}}
	g := NewWithT(t)
	for _, same := range []string{"sha256:ab", "SHA256:AB", "ab"} {
		g.Expect(checkImage(h, infrav1.Image{Checksum: same})).To(Succeed())
	}
	r := &run{Service: &Service{}, host: h, order: Order{Image: infrav1.Image{Checksum: "sha256:cd"}}}
	for _, state := range []infrav1.HostState{infrav1.HostInstalled, infrav1.HostStarting} {
		g.Expect(states[state].held(r, t.Context())).To(MatchError(ContainSubstring("change it back")))
	}
}

func TestInterfacesMayChangeOnlyUntilTheRootDiskIsChosen(t *testing.T) {
	g, h := NewWithT(t), &infrav1.HostlabHost{}
	first, second := []infrav1.Interface{{Address: "192.0.2.1"}}, []infrav1.Interface{{Address: "192.0.2.2"}}
	g.Expect(checkInterfaces(h, second)).To(Succeed())

	h.Spec.ConsumerRef.ID = "holder"
	h.Spec.Provisioning = infrav1.Provisioning{State: infrav1.HostProvisioned, HolderID: "holder", InterfacesChecksum: checksumOf(first)}
	g.Expect(new(Service).Provision(t.Context(), h, Order{Interfaces: second})).To(MatchError(ContainSubstring("spec.interfaces was changed")))
	g.Expect(new(Service).Provision(t.Context(), h, Order{Interfaces: first})).To(Succeed())
}

func TestALaterReleasesStampOnAnotherDiskNeedsAConfirmationThatLasts(t *testing.T) {
	g, h := NewWithT(t), &infrav1.HostlabHost{}
	h.Spec.Provisioning = infrav1.Provisioning{State: infrav1.HostInspecting, HolderID: "holder", DiskSerial: "ROOT"}
	disks := []protocol.Disk{{DiskID: protocol.DiskID{Serial: "ROOT"}}, {DiskID: protocol.DiskID{Serial: "OTHER"}, Unreadable: true, LaterStamp: true}}
	g.Expect(checkStamps(h, disks...)).To(MatchError(HaveSuffix(infrav1.ConfirmWipeAnnotation + "=later")))

	h.Annotations = map[string]string{infrav1.ConfirmWipeAnnotation: "later"}
	spendConfirmation(h, disks)
	g.Expect(checkStamps(h, disks...)).To(Succeed())
}

// Hosts keep this digest, so a new field must leave it as it is while it is unset.
func TestTheChecksumOfInterfacesIsStable(t *testing.T) {
	nics := []infrav1.Interface{{
		NetworkRef: infrav1.LocalReference{Name: "lab"}, Address: "192.0.2.1", MACAddress: "02:00:00:00:00:0a",
		AddressesFromPools: []ipamv1.IPPoolReference{{Name: "pool", Kind: "InClusterIPPool", APIGroup: "ipam.cluster.x-k8s.io"}},
	}, {}}
	NewWithT(t).Expect(checksumOf(nics)).To(Equal("sha256:7accb22063e1617e19b688760e6e1c6e176e73a55fdcd709ec7e3daf2475981c"))
}

package controllers_test

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/iso/isotest"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc"
)

// serverLab has no hypervisor: a cluster on a site's network, and a small ISO with CoreOS's embed areas.
type serverLab struct {
	*rig.Lab
	cluster *rig.Cluster
	iso     infrav1.Image
}

func newServerLab(t *testing.T) serverLab {
	t.Helper()
	l := serverLab{Lab: plane.NewLab(t)}
	l.Network("site", "", func(n *infrav1.HostlabNetwork) {
		n.Spec.Existing = &infrav1.ExistingNetwork{Bridge: "br0"}
		n.Spec.Subnets[0].Allocatable = infrav1.AddressRange{Start: infrav1.IP(l.Address(10)), End: infrav1.IP(l.Address(200))}
	})
	l.cluster = l.Cluster("one", "site")
	content := isotest.Build(t, isotest.LiveFiles())
	l.iso = l.Serve(content, rig.Content(content))
	return l
}

func (l serverLab) server(name string, changes ...func(*rig.Machine)) *rig.Machine {
	return l.Machine(name, l.cluster, l.iso, append([]func(*rig.Machine){rig.OnHost, rig.ISO(ignitionConfig(name))}, changes...)...)
}

func (l serverLab) consumer(h *rig.Host) string {
	l.Get(h.HostlabHost)
	return h.Spec.ConsumerRef.Name
}

// writes returns the requests that may have changed a server.
func writes(h *rig.Host) []bmc.Request {
	var requests []bmc.Request
	for _, request := range h.BMC.Requests() {
		if request.Method != http.MethodGet && !strings.Contains(request.Path, "Sessions") {
			requests = append(requests, request)
		}
	}
	return requests
}

func TestAHostIsDescribedFromAnAddressAndASecretOnceItIsTrusted(t *testing.T) {
	t.Parallel()
	l := newServerLab(t)
	hardware := bmc.Hardware{Serial: rand.Text(), MemoryMiB: 65536, MACs: []string{"02:00:00:aa:00:01"}, Disks: []bmc.Drive{{Serial: "S3Z9", Bytes: 1 << 40}}}
	h := l.Host("r750", bmc.Options{Profile: bmc.IDRAC9(), Hardware: hardware, PoweredOn: true}, func(h *rig.Host) {
		h.Spec.BMC.Address, h.Spec.BMC.CA, h.Spec.FailureDomain = strings.TrimPrefix(h.BMC.URL(), "https://"), "", "rack-a"
	})
	l.WaitReason(h.HostlabHost, infrav1.UntrustedPeerReason, "spec.bmc.fingerprint", strings.ToUpper(h.BMC.Fingerprint()[:2])+":")
	l.Expect(h.BMC.RequestCount()).To(BeZero())

	l.Edit(h.HostlabHost, func() { h.Spec.BMC.Fingerprint = h.BMC.Fingerprint() })
	l.WaitReady(h.HostlabHost)
	l.Expect(h.Spec.Identity).To(Equal(hardware.Serial))
	l.Expect(h.Spec.BootMode).To(BeEquivalentTo("UEFI"))
	l.Expect(h.Status.PowerState).To(Equal(infrav1.PowerOn))
	l.Expect(h.Status.BMC.System).To(Equal(h.BMC.SystemPath()))
	found := h.Status.Hardware
	l.Expect(found.Vendor).To(ContainSubstring("Dell"))
	l.Expect(found.Architecture).To(Equal(infrav1.ArchitectureAMD64))
	l.Expect(found.Memory.String()).To(Equal("64Gi"))
	l.Expect(found.NICs).To(ConsistOf(HaveField("MACAddress", hardware.MACs[0])))
	l.Expect(found.Disks).To(ConsistOf(And(HaveField("Serial", "S3Z9"), HaveField("Size.String()", "1Ti"))))
	l.Eventually(func() []clusterv1.FailureDomain {
		l.Get(l.cluster.HostlabCluster)
		return l.cluster.Status.FailureDomains
	}).
		Should(ConsistOf(HaveField("Name", "rack-a")))

	other := bmc.New(t, bmc.Options{Hardware: bmc.Hardware{LegacyBIOS: true}})
	l.Edit(h.HostlabHost, func() { h.Spec.BMC.Address, h.Spec.BMC.Fingerprint = other.URL(), other.Fingerprint() })
	l.WaitReason(h.HostlabHost, infrav1.WrongSystemReason, hardware.Serial, other.Hardware().Serial)
	l.Edit(h.HostlabHost, func() { h.Spec.Identity = "" })
	l.WaitReady(h.HostlabHost)
	l.Expect(h.Spec.BootMode).To(BeEquivalentTo("Legacy"))
	l.Delete(h.HostlabHost)
	l.Expect(writes(h)).To(BeEmpty())
}

func TestAWrongPasswordDoesNotLockTheAccount(t *testing.T) {
	t.Parallel()
	l := plane.NewLab(t)
	profile := bmc.Generic()
	profile.Protocol.LockoutAfter, profile.Protocol.LockoutFor = 3, time.Hour
	right, wrong := rand.Text(), rand.Text()
	h := l.Host("server", bmc.Options{Profile: profile, Password: right}, func(h *rig.Host) { h.Credentials["password"] = wrong })
	l.WaitReason(h.HostlabHost, infrav1.UnauthorizedReason)
	failed := h.BMC.FailedLogins()

	// Each edit of the Secret makes the manager start afresh.
	secret := &corev1.Secret{ObjectMeta: l.Meta("server-bmc")}
	l.Consistently(func() int { l.Poke(secret); return h.BMC.FailedLogins() }, "1500ms", "300ms").Should(Equal(failed))
	l.Expect(h.BMC.LockedOut()).To(BeFalse())
	l.Edit(secret, func() { secret.Data["password"] = []byte(right + "\n") })
	l.WaitReady(h.HostlabHost)
	expectNowhere(l, right)
	expectNowhere(l, wrong)
}

func TestOnlyTheRightfulOfTwoHostsThatNameOneServerIsUsed(t *testing.T) {
	t.Parallel()
	l := newServerLab(t)
	first := l.Host("a", bmc.Options{})
	l.WaitReady(first.HostlabHost)
	respelled := l.Enrol("b", first.BMC, func(h *rig.Host) {
		h.Spec.BMC.Address = strings.Replace(h.BMC.URL(), "https", "redfish-virtualmedia", 1) + h.BMC.SystemPath()
	})
	l.WaitReason(respelled.HostlabHost, infrav1.DuplicateHostReason, l.Namespace+"/b and "+l.Namespace+"/a")
	m := l.server("m")
	l.WaitReady(m.HostlabMachine)
	waiting := l.server("waiting")
	l.WaitReason(waiting.HostlabMachine, infrav1.NoHostAvailableReason, "claimed: a", "not ready: b")

	elsewhere := plane.NewLab(t)
	twin := elsewhere.Host("c", bmc.Options{Hardware: first.BMC.Hardware()})
	elsewhere.WaitReason(twin.HostlabHost, infrav1.DuplicateHostReason, elsewhere.Namespace+"/c and "+l.Namespace+"/a", first.BMC.Hardware().Serial)

	l.Delete(waiting.Owner, respelled.HostlabHost)
	l.StartDelete(first.HostlabHost)
	l.WaitReason(first.HostlabHost, infrav1.InUseReason, "HostlabMachine m")
	l.Delete(m.Owner, first.HostlabHost)
	l.Expect(first.BMC.Power()).To(Equal(bmc.Off))
	elsewhere.WaitReady(twin.HostlabHost)
}

func TestAdmissionOfHosts(t *testing.T) {
	t.Parallel()
	l := plane.NewLab(t)
	try := func(usage infrav1.HostUsage, spec infrav1.BMC) error {
		spec.CredentialsRef.Name = "bmc"
		return l.Client.Create(t.Context(), &infrav1.HostlabHost{ObjectMeta: l.Meta("a"), Spec: infrav1.HostlabHostSpec{Usage: usage, BMC: spec}}, client.DryRunAll)
	}
	for _, address := range []string{"192.0.2.1", "2001:db8::623", "[2001:db8::1]:6230", "idrac-virtualmedia+https://bmc.example/redfish/v1/Systems/1"} {
		l.Expect(try(infrav1.HostAvailable, infrav1.BMC{Address: address})).To(Succeed(), address)
	}
	for address, refusal := range map[string]string{
		"ipmi://192.0.2.1": "IPMI", "IPMI://192.0.2.1": "IPMI", "192.0.2.1:623": "IPMI", "[2001:db8::1]:623": "IPMI", "libvirt://192.0.2.1": "IPMI",
		"https://root:calvin@192.0.2.1": "must not hold credentials",
	} {
		l.Expect(try(infrav1.HostAvailable, infrav1.BMC{Address: address})).To(MatchError(ContainSubstring(refusal)), address)
	}
	l.Expect(try("", infrav1.BMC{Address: "192.0.2.1"})).To(MatchError(ContainSubstring("usage: Required")))
	l.Expect(try(infrav1.HostExternal, infrav1.BMC{Address: "192.0.2.1", Fingerprint: "ab", PeerVerification: infrav1.PeerVerificationInsecureSkip})).
		To(MatchError(ContainSubstring("at most one of")))
}

func TestAClaimedHostKeepsItsHolderAndItsIdentity(t *testing.T) {
	t.Parallel()
	l := plane.NewLab(t)
	h := l.Host("server", bmc.Options{}, func(h *rig.Host) {
		h.Spec.Identity = h.BMC.Hardware().Serial
		h.Spec.ConsumerRef = infrav1.ConsumerReference{Kind: "HostlabMachine", Name: "m", ID: infrav1.ID(uuid.NewString())}
	})
	for _, test := range []struct {
		change  func()
		refusal string
	}{
		{func() { h.Spec.ConsumerRef.Name = "other" }, "cannot pass from one machine to another"},
		{func() { h.Spec.ConsumerRef.ID = infrav1.ID(uuid.NewString()) }, "cannot pass from one machine to another"},
		{func() { h.Spec.Identity = "other" }, "while the host is claimed"},
		{func() { h.Spec.Identity = "" }, "while the host is claimed"},
	} {
		l.Expect(l.TryEdit(h.HostlabHost, test.change)).To(MatchError(ContainSubstring(test.refusal)))
	}
	l.Edit(h.HostlabHost, func() { h.Spec.ConsumerRef = infrav1.ConsumerReference{} })
	l.Edit(h.HostlabHost, func() { h.Spec.Identity = "" })
}

//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/trial"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc"
)

const (
	smallFleet = 100
	largeFleet = 1000
	quietTime  = 5 * time.Minute
)

// meter is what has been spent on a rack since the plane started.
type meter struct {
	manager, core, apiServer time.Duration
	calls                    []rig.Call
	requests, boots          int
}

func (r rack) meter() meter {
	m := meter{manager: r.ManagerCPU(), core: r.ProgramCPU("cluster-api"), apiServer: r.ProgramCPU("kube-apiserver"), calls: r.ManagerCalls()}
	for _, h := range r.hosts {
		m.requests += h.BMC.RequestCount()
		m.boots += len(h.BMC.Boots())
	}
	return m
}

func (m meter) since(start meter) meter {
	return meter{m.manager - start.manager, m.core - start.core, m.apiServer - start.apiServer, m.calls[len(start.calls):], m.requests - start.requests, m.boots - start.boots}
}

// writes counts those that were refused too.
func (m meter) writes(except string) (n int) {
	for _, call := range m.calls {
		if call.Writes() && call.Resource != except {
			n++
		}
	}
	return n
}

func (m meter) String() string {
	calls := map[string]int{}
	for _, call := range m.calls {
		calls[fmt.Sprintf("\n%s %s %d", call.Verb, call.Resource, call.Status)]++
	}
	return fmt.Sprintf("CPU of the manager %v, of Cluster API %v, of the API server %v; %d Redfish requests; API calls: %v", m.manager, m.core, m.apiServer, m.requests, calls)
}

// measure provisions a rack. It returns the time that this took, and the meter before it and once all has settled.
func (r rack) measure(t *testing.T) (wall time.Duration, start, end meter) {
	t.Helper()
	start = r.meter()
	wall = r.provision()
	r.settle()
	end = r.meter()
	t.Logf("%d servers in %v: %v", len(r.hosts), wall.Round(time.Millisecond), end.since(start))
	return wall, start, end
}

func TestFleet(t *testing.T) {
	yields(t, "fleet_cpu_vs_core", "fleet_writes_per_machine", "fleet_growth", "fleet_rss_mib", "idle_api_writes")
	var small meter
	if !t.Run("small", func(t *testing.T) {
		f := newFleet(t, newLab(t))
		_, start, end := f.enrol("small", smallFleet).measure(t)
		small = end.since(start)
		record(t, "one_server_seconds", f.enrol("single", 1).provision().Seconds(), "s")

		disk := trial.NewRack(t, f.Lab).Disk(f.Lab, "disk", bmc.Generic(), nil)
		disk.Start("disk", f.cluster)
		record(t, "boots_per_disk_install", float64(len(disk.Host.BMC.Boots())), "boots")
	}) {
		return
	}

	r := newFleet(t, newLab(t)).enrol("large", largeFleet)
	wall, start, end := r.measure(t)
	large := end.since(start)
	r.Expect(large.writes("events")).To(BeNumerically(">", largeFleet), "the audit log should have the manager's writes")
	record(t, "fleet_cpu_vs_core", large.manager.Seconds()/large.core.Seconds(), "ratio")
	record(t, "fleet_writes_per_machine", float64(large.writes("events"))/largeFleet, "writes")
	record(t, "fleet_growth", large.manager.Seconds()/small.manager.Seconds(), "ratio")
	record(t, "fleet_seconds", wall.Seconds(), "s")
	record(t, "fleet_redfish_requests_per_machine", float64(large.requests)/largeFleet, "requests")
	record(t, "boots_per_iso_install", float64(large.boots)/largeFleet, "boots")

	time.Sleep(quietTime)
	idle := r.meter().since(end)
	t.Logf("%v of quiet: %v", quietTime, idle)
	record(t, "fleet_rss_mib", r.ManagerPeakMiB(), "MiB")
	r.Expect(idle.requests).To(BeNumerically(">", 0), "the manager should still look after its servers")
	record(t, "idle_api_writes", float64(idle.writes("leases")), "writes")
	record(t, "idle_cores", idle.manager.Seconds()/quietTime.Seconds(), "cores")
}

func TestDeadBMCs(t *testing.T) {
	yields(t, "dead_bmc_slowdown")
	beside := func(dead int) contender {
		name := fmt.Sprint(dead, " dead")
		return contender{name, func() (wall time.Duration) {
			if !t.Run(name, func(t *testing.T) {
				f := newFleet(t, newLab(t))
				// Otherwise only the dead servers' machines would leave the ISO cached and the watches started.
				first := f.enrol("first", 1)
				first.createMachines()
				healthy := f.enrol("healthy", smallFleet)
				first.awaitMachines(infrav1.ReadyReason)
				if dead > 0 {
					f.enrol("dead", dead).hang()
				}
				wall = healthy.provision()
			}) {
				t.FailNow()
			}
			return wall
		}}
	}
	seconds := interleave(t, minRounds, beside(smallFleet), beside(0))
	record(t, "dead_bmc_slowdown", seconds[0]/seconds[1], "ratio")
}

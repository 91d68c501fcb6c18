package rig

import (
	"fmt"
	"os"
	"regexp"
	"strconv"

	"github.com/onsi/gomega"
)

// AsShipped undoes the environment, the log level and the short timeout that suit tests, and then adds flags.
func AsShipped(flags ...string) func(*Plane) {
	return func(p *Plane) {
		p.planeEnv, p.managerEnv = nil, nil
		p.ManagerFlags = append([]string{"-v=0", "--media-fetch-timeout=15m"}, flags...)
	}
}

// ManagerPID is that of the manager which was started last.
func (p *Plane) ManagerPID() int { return p.manager.Process.Pid }

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// ManagerPeakMiB returns the most resident memory that the running manager has had.
func (l *Lab) ManagerPeakMiB() float64 {
	l.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", l.ManagerPID()))
	l.Expect(err).NotTo(gomega.HaveOccurred())
	match := peakMemory.FindSubmatch(status)
	l.Expect(match).NotTo(gomega.BeEmpty(), "the manager has exited")
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	l.Expect(err).NotTo(gomega.HaveOccurred())
	return kib / 1024
}

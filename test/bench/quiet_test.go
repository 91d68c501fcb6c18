//go:build bench

package bench

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/onsi/gomega"

	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
)

// awaitQuiet returns once the disk is written and the sandbox uses under a fifth of a core, so that no run pays for the one before.
func awaitQuiet(l *rig.Lab) {
	const interval, limit = 250 * time.Millisecond, 5 // A tick is 10 ms.
	syscall.Sync()
	last := -1
	l.Eventually(func() int {
		before := last
		last = sandboxTicks()
		return max(last-before, before-last) // The sum falls when a process ends.
	}).WithPolling(interval).Should(gomega.BeNumerically("<", limit), "the sandbox should come to rest")
}

// sandboxTicks is the CPU time of all processes that the sandbox's /proc shows.
func sandboxTicks() (ticks int) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // The pattern is well formed.
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue // The process has ended.
		}
		afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		user, _ := strconv.Atoi(afterName[11])
		system, _ := strconv.Atoi(afterName[12])
		ticks += user + system
	}
	return ticks
}

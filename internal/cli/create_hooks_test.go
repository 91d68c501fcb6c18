package cli

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestAHookThatIsCutOffLeavesNoChild(t *testing.T) {
	for name, script := range map[string]string{
		"a child that ends when asked": `(echo started; exec sleep 120) & wait`,
		"a child that ignores SIGTERM": `(trap '' TERM; echo started; exec sleep 120) & wait`,
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			reader, writer, err := os.Pipe()
			g.Expect(err).NotTo(HaveOccurred())
			defer reader.Close()
			g.Expect(reader.SetReadDeadline(time.Now().Add(time.Minute))).To(Succeed())
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			hook := exec.CommandContext(ctx, "/bin/sh", "-c", script)
			hook.Stdout = writer
			endAsGroup(hook, 100*time.Millisecond)
			g.Expect(hook.Start()).To(Succeed())
			g.Expect(writer.Close()).To(Succeed())
			output := bufio.NewReader(reader)
			g.Expect(output.ReadString('\n')).To(Equal("started\n"))

			cancel()
			g.Expect(hook.Wait()).NotTo(Succeed())
			// The pipe ends only once no process holds it.
			g.Expect(io.ReadAll(output)).To(BeEmpty())
		})
	}
}

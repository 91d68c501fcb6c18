package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/hostlab/cluster-api-provider-hostlab/internal/board"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/progress"
)

// hookGrace is how long a command has to end once it is asked to.
const hookGrace = 10 * time.Second

// runHooks runs the user's commands of a step, for one cluster after another.
func (c *creation) runHooks(ctx context.Context, cmd *cobra.Command, step string, lab *progress.Lab) error {
	commands := map[string][]string{stepPre: c.pre, stepPost: c.post}[step]
	if !c.has(step) || len(commands) == 0 {
		return nil
	}
	dir, err := os.MkdirTemp("", "hostlabctl")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	management := filepath.Join(dir, "kubeconfig")
	if err := c.connection.writeKubeconfig(management, c.source.Namespace); err != nil {
		return err
	}
	for _, name := range c.clusters {
		kubeconfig := management
		if step == stepPost {
			// It is set even if there is no such file, or kubectl would turn to some other cluster.
			if kubeconfig, err = filepath.Abs(c.kubeconfigs.path(name)); err != nil {
				return err
			}
		}
		cluster, _ := lab.Cluster(name)
		for _, command := range commands {
			c.screen.Print(board.Say("Running --%s for %s.", step, name)) // The command itself may hold a secret.
			start := time.Now()
			hook := exec.CommandContext(ctx, "/bin/sh", "-c", command)
			hook.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig, "HOSTLAB_MANAGEMENT_KUBECONFIG="+management,
				"HOSTLAB_CLUSTER="+name, "HOSTLAB_NAMESPACE="+c.source.Namespace, "HOSTLAB_ENDPOINT="+cluster.Endpoint)
			hook.Stdin, hook.Stdout, hook.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
			if *c.output != formatText {
				hook.Stdout = hook.Stderr
			}
			hook.Cancel, hook.WaitDelay = func() error { return hook.Process.Signal(syscall.SIGTERM) }, hookGrace
			if !hasTerminal() {
				endAsGroup(hook, hookGrace)
			}
			if err := hook.Run(); err != nil {
				return c.hookError(ctx, step, name, err)
			}
			c.screen.Print(board.Say("It took %s.", board.Clock(time.Since(start))))
		}
	}
	return nil
}

// hasTerminal reports whether a command could prompt, as sudo and ssh do even if their input is a pipe.
// It must then stay in our process group, since any other is stopped when it reads the terminal.
func hasTerminal() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	tty.Close()
	return true
}

// endAsGroup has the end of a command's context end its children too. What outlasts grace is killed.
func endAsGroup(hook *exec.Cmd, grace time.Duration) {
	hook.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	hook.Cancel = func() error {
		group := -hook.Process.Pid
		if err := syscall.Kill(group, syscall.SIGTERM); err != nil {
			return err
		}
		gone := func(context.Context) (bool, error) { return errors.Is(syscall.Kill(group, 0), syscall.ESRCH), nil }
		if wait.Interrupted(wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, grace, true, gone)) {
			return syscall.Kill(group, syscall.SIGKILL)
		}
		return nil
	}
}

func (c *creation) hookError(ctx context.Context, step, cluster string, err error) error {
	sequel := map[string]string{stepPre: "nothing was applied", stepPost: "the cluster runs, and `--steps post` tries again"}[step]
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return exitError{exitTimedOut, fmt.Errorf("timed out after %s in --%s for %s; %s", c.timeout, step, cluster, sequel)}
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted in --%s for %s; %s", step, cluster, sequel)
	}
	return exitError{exitHookFailed, fmt.Errorf("--%s for %s failed (%w); %s", step, cluster, err, sequel)}
}

// writeKubeconfig saves the cluster and the namespace that the flags have chosen, for a program that does not get the flags.
func (c *connection) writeKubeconfig(path, namespace string) error {
	config, _, err := c.load()
	if err != nil {
		return err
	}
	config.CurrentContext = cmp.Or(c.overrides.CurrentContext, config.CurrentContext)
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return fmt.Errorf("copy the kubeconfig: %w", err)
	}
	config.Contexts[config.CurrentContext].Namespace = namespace
	return clientcmd.WriteToFile(*config, path)
}

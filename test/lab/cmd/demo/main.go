// Command demo is what `make demo`, `make demo-run` and `make demo-down` run, as
// root, from the top of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/demo"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/sandbox"
)

const howToUse = `
The cluster is ready. It lives in a sandbox with no uplink, so run commands in there:

  make demo-run CMD='kubectl get pods -A'
  make demo-run CMD='kubectl --kubeconfig out/demo/management.kubeconfig get machines'
  make demo-run CMD='virsh list'
  make demo-run CMD=bash

Its kubeconfig is out/demo/workload.kubeconfig. "make demo-down" removes everything.
`

// exitStatus is the status of a child that has already said what went wrong.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func main() {
	timeout := flag.Duration("timeout", 45*time.Minute, "how long up waits for the cluster")
	flag.Parse()
	log.SetLogger(logr.Discard())

	err := dispatch(flag.Args(), *timeout)
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func dispatch(args []string, timeout time.Duration) error {
	lab, err := demo.New(".", "demo", os.Stdout)
	if err != nil {
		return err
	}
	if len(args) == 2 && args[0] == "run" {
		return run(lab, args[1])
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch {
	case len(args) != 1 || args[0] != "up" && args[0] != "down":
		return errors.New("usage: demo [-timeout DURATION] up | run COMMAND | down")
	case args[0] == "down":
		return down(lab)
	case sandbox.Inside():
		return build(ctx, lab, timeout)
	default:
		return up(ctx, lab)
	}
}

// up makes sure of the sandbox, and runs this program again inside it.
func up(ctx context.Context, lab *demo.Lab) error {
	lock, err := lab.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()

	// A hypervisor that died or only half started cannot be taken over. Its files can, by a new sandbox.
	if box, err := sandbox.Open(lab.Dir); err == nil && demo.LibvirtProbe(ctx, box.Command) != nil && ctx.Err() == nil {
		if err := box.Stop(); err != nil {
			return err
		}
	}
	box, err := sandbox.Start(ctx, lab.Dir)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err = attach(box.Command(ctx, self, os.Args[1:]...)); ctx.Err() != nil {
		return errors.New("interrupted; `make demo` resumes, and `make demo-down` stops what is running")
	}
	return err
}

// build runs inside the sandbox.
func build(ctx context.Context, lab *demo.Lab, timeout time.Duration) error {
	limited, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
	defer cancel()
	if err := createCluster(limited, lab); ctx.Err() != nil {
		return exitStatus(1)
	} else if err != nil {
		lab.Diagnose(ctx, os.Stderr)
		if errors.Is(err, demo.ErrBootstrapFailed) {
			return fmt.Errorf("%w; its console is above. An emulated guest needs an otherwise idle machine.\n`make demo-down demo` starts anew", err)
		}
		return fmt.Errorf("%w\nThe lab is still running: `make demo` resumes, and `make demo-down` stops it", err)
	}

	fmt.Print(howToUse)
	fmt.Println("\n$ kubectl get machines")
	if err := attach(lab.Command(ctx, "kubectl", "get", "machines")); err != nil {
		return err
	}
	fmt.Println("\n$ kubectl get nodes")
	return attach(lab.Command(ctx, "kubectl", "--kubeconfig", lab.WorkloadKubeconfig(), "get", "nodes"))
}

func createCluster(ctx context.Context, lab *demo.Lab) error {
	const workers = 1
	if err := lab.Start(ctx); err != nil {
		return err
	}
	cluster, err := lab.CreateCluster(ctx, "demo", workers)
	if err != nil {
		return err
	}
	return cluster.AwaitNodes(ctx, 1+workers)
}

// run replaces this process with a shell command in the sandbox, so that signals,
// the terminal and the exit status are the command's own.
func run(lab *demo.Lab, command string) error {
	if command == "" {
		return errors.New("no command is given; try make demo-run CMD='kubectl get nodes'")
	}
	box, err := sandbox.Open(lab.Dir)
	if err != nil {
		return fmt.Errorf("%w; start it with `make demo`", err)
	}
	// No cluster but the demo's own can be reached in there, whatever the user's shell names.
	kubeconfig := lab.WorkloadKubeconfig()
	if named, _ := filepath.Abs(os.Getenv("KUBECONFIG")); named == lab.ManagementKubeconfig() {
		kubeconfig = named
	}
	cmd := box.Command(context.Background(), "env",
		"PATH="+filepath.Join(lab.Root, "bin")+":"+os.Getenv("PATH"),
		"KUBECONFIG="+kubeconfig,
		lab.KubectlCache(), "bash", "-c", command)
	if cmd.Err != nil {
		return cmd.Err
	}
	return syscall.Exec(cmd.Path, cmd.Args, cmd.Environ())
}

func down(lab *demo.Lab) error {
	if sandbox.Inside() {
		return errors.New("stop the sandbox: this command runs inside it; leave that shell first")
	}
	// This takes no lock, since it also ends an `up` that is under way.
	box, err := sandbox.Open(lab.Dir)
	if err == nil {
		err = box.Stop()
	}
	if err != nil && !errors.Is(err, sandbox.ErrNotRunning) {
		return err
	}
	if err := os.RemoveAll(lab.Dir); err != nil {
		return err
	}
	fmt.Println("The demo is stopped, and its state is removed.")
	return nil
}

// attach runs cmd with this process's output.
func attach(cmd *exec.Cmd) error {
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exitStatus(exit.ExitCode())
	}
	return err
}

// Package plane runs a Cluster API management cluster as local processes: etcd, kube-apiserver,
// the garbage collector, Cluster API's managers and hostlab's own. It has no nodes and needs no
// network. All its state is in one folder, and outlives the processes.
package plane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

const (
	// startTimeout is generous because a lab machine may be busy emulating guests.
	startTimeout = 10 * time.Minute

	renewalInterval = time.Hour
)

var errStopped = errors.New("stopped on request")

// Options says where a plane lives and what it runs.
type Options struct {
	// Dir is the state folder. It must be absent, empty or a plane's.
	Dir string
	// Assets is the folder that `make build` fills: manager, plane/ and repository/.
	Assets string
	// ImageDir is the folder under which machines may name local images. Optional.
	ImageDir string
	// Media is passed on to hostlab's manager. Without it, the plane listens on loopback only.
	Media Media
	// MetricsAddress is where hostlab's manager serves its metrics, over plain HTTP. Optional.
	MetricsAddress string
	// WithoutManager installs hostlab's CRDs and RBAC but leaves running its controllers to the
	// caller, with ManagerRESTConfig.
	WithoutManager bool
	// WithoutKubeadm leaves out the kubeadm bootstrap and control plane providers, CRDs included.
	WithoutKubeadm bool
	// APIServerFlags follow the plane's own. Optional.
	APIServerFlags []string
	// Env is added to the environment of each program. Optional.
	Env []string
	// Progress is told of each step of the start. Optional.
	Progress func(step string)
}

// Media says where the manager serves ISOs to BMCs.
type Media struct {
	BindAddress string `json:"bindAddress,omitempty"`
	URL         string `json:"url,omitempty"`
	CertFile    string `json:"certFile,omitempty"`
	KeyFile     string `json:"keyFile,omitempty"`
}

// Flags returns the settings as both the manager and `hostlabctl up` take them.
func (m Media) Flags() []string {
	return []string{"--media-bind-address=" + m.BindAddress, "--media-url=" + m.URL, "--media-tls-cert-file=" + m.CertFile, "--media-tls-key-file=" + m.KeyFile}
}

// Plane is a running management plane.
type Plane struct {
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// ClusterctlConfig is the path of a clusterctl configuration that names the local repository.
	ClusterctlConfig string

	options   Options
	state     *state
	providers []*provider
	log       *slog.Logger

	// stages holds the processes in start order. Those of one stage start and stop together.
	stages [][]*process
	// abortStart makes an unfinished Start fail with the given cause.
	abortStart context.CancelCauseFunc

	end  context.CancelCauseFunc
	done chan struct{}
}

// Start returns once every component is ready; on failure it leaves none running. ctx bounds only
// the start. The plane then runs until Stop, Shutdown or, on Linux, the death of this process.
func Start(ctx context.Context, options Options) (*Plane, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	state, err := openState(ctx, Folder(options.Dir))
	if err != nil {
		return nil, err
	}
	events, err := openLog(state.Log("plane"), maxLogSize)
	if err != nil {
		state.close()
		return nil, err
	}

	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	context.AfterFunc(life, func() { abort(context.Cause(life)) })
	go func() {
		state.awaitStopRequest()
		end(errStopped)
	}()

	p := &Plane{
		Kubeconfig:       state.Kubeconfig(),
		ClusterctlConfig: state.ClusterctlConfig(),
		options:          options,
		state:            state,
		log:              slog.New(slog.NewTextHandler(events, nil)),
		abortStart:       abort,
		end:              end,
		done:             make(chan struct{}),
	}
	err = p.start(ctx)
	if err != nil {
		p.log.Error("Start failed", "err", err)
		end(err)
	}
	go func() {
		defer close(p.done)
		defer state.close()
		defer events.Close()
		p.renewUntilDone(life)
		p.stopProcesses()
	}()
	if err != nil {
		<-p.done
		return nil, err
	}
	return p, nil
}

// RESTConfig returns the administrator's client configuration.
func (p *Plane) RESTConfig() *rest.Config { return p.state.restConfig(adminName) }

// ManagerRESTConfig returns a client configuration with the identity of hostlab's ServiceAccount.
func (p *Plane) ManagerRESTConfig() *rest.Config { return p.state.restConfig(hostlabLabel) }

// Stop ends every process and keeps the state. It may be called more than once.
func (p *Plane) Stop() {
	p.end(errStopped)
	<-p.done
}

// Done is closed once the plane has stopped, whether by Stop or by Shutdown.
func (p *Plane) Done() <-chan struct{} { return p.done }

// complete makes the paths absolute, since components run in the state folder, and checks them.
func (o *Options) complete() (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("start plane: it needs Linux; run it on a lab machine, or use a management cluster with --kubeconfig")
	}
	if o.Dir == "" || o.Assets == "" {
		return errors.New("start plane: both a state folder and an assets folder are needed")
	}
	for _, path := range []*string{&o.Dir, &o.Assets, &o.ImageDir, &o.Media.CertFile, &o.Media.KeyFile} {
		if *path == "" {
			continue
		}
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	for _, folder := range []string{programsFolder, repositoryFolder} {
		if _, err := os.Stat(filepath.Join(o.Assets, folder)); err != nil {
			return missingAsset(err)
		}
	}
	if o.ImageDir != "" {
		if _, err := os.ReadDir(o.ImageDir); err != nil {
			return fmt.Errorf("read image folder: %w", err)
		}
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	return nil
}

func missingAsset(cause error) error {
	return fmt.Errorf("find the plane's files: %w; run `make build`, and keep bin/ together", cause)
}

func (p *Plane) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("not ready after %s", startTimeout))
	defer cancel()

	if err := p.state.refreshCredentials(time.Now(), nil); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		p.providers, err = loadProviders(groupCtx, p.options, p.state.APIPort)
		return err
	})
	group.Go(func() error {
		p.options.Progress("Starting etcd and kube-apiserver")
		if err := p.startStage(groupCtx, p.etcd()); err != nil {
			return err
		}
		return p.startStage(groupCtx, p.apiServer())
	})
	if err := group.Wait(); err != nil {
		return err
	}

	if err := p.state.refreshCredentials(time.Now(), p.providers); err != nil {
		return err
	}
	if err := writeClusterctlConfig(p.ClusterctlConfig, p.providers); err != nil {
		return err
	}
	p.options.Progress("Installing " + describe(p.providers))
	if err := p.install(ctx); err != nil {
		return err
	}

	// The garbage collector looks for new kinds only twice a minute, so it starts after the CRDs.
	p.options.Progress("Starting the controllers")
	if err := p.startStage(ctx, append(p.managers(), p.controllerManager())...); err != nil {
		return err
	}
	p.log.Info("Ready")
	return p.state.markReady(Info{ImageDir: p.options.ImageDir, Media: p.options.Media, MetricsAddress: p.options.MetricsAddress})
}

// startStage starts the components together and waits until all are ready.
func (p *Plane) startStage(ctx context.Context, components ...component) error {
	var stage []*process
	defer func() { p.stages = append(p.stages, stage) }()
	for _, c := range components {
		c.env = append(c.env, p.options.Env...)
		if _, err := os.Stat(c.path); err != nil {
			return missingAsset(err)
		}
		output, err := openLog(p.state.Log(c.name), maxLogSize)
		if err != nil {
			return err
		}
		stage = append(stage, supervise(c, p.state, output, func(crash *crashError) {
			p.log.Warn("Component exited", "component", c.name, "err", crash.cause)
			p.abortStart(crash)
		}))
	}
	for _, process := range stage {
		if err := process.awaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// renewUntilDone keeps the certificates fresh. Every component rereads its own without a restart.
func (p *Plane) renewUntilDone(ctx context.Context) {
	ticker := time.NewTicker(renewalInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if err := p.state.refreshCredentials(now, p.providers); err != nil {
				p.log.Error("Certificate renewal failed", "err", err)
			}
		}
	}
}

func (p *Plane) stopProcesses() {
	p.state.markNotReady()
	for _, stage := range slices.Backward(p.stages) {
		var group sync.WaitGroup
		for _, process := range stage {
			group.Go(process.stop)
		}
		group.Wait()
	}
	p.log.Info("Stopped")
}

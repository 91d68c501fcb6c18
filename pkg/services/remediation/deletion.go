package remediation

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
)

// MakeWay returns what keeps a server from being released, marked as futile if its Machine was handed over and has
// waited enough. An owner makes the replacement only once the Machine is gone, and what broke the Machine often
// keeps it from being cleaned too. Nothing is lost: the host stays claimed, and finishes the clean-up when it can.
//
// A VM is not given up like that. It would come back with its hypervisor, and nothing would end it.
func MakeWay(ctx context.Context, from client.Reader, m *scope.Machine, now time.Time, cause error) error {
	if m.Machine == nil || m.HostlabMachine.Spec.Host == nil || !outcome.IsBlocked(cause) {
		return cause
	}
	request := &infrav1.HostlabRemediation{}
	if err := from.Get(ctx, client.ObjectKeyFromObject(m.Machine), request); err != nil {
		return errors.Join(cause, client.IgnoreNotFound(err))
	}
	if waitedEnough(request.Spec, now.Sub(m.HostlabMachine.DeletionTimestamp.Time), cause) {
		return outcome.Futile(cause)
	}
	return cause
}

func waitedEnough(spec infrav1.HostlabRemediationSpec, waited time.Duration, cause error) bool {
	stop, known := errors.AsType[*outcome.Error](cause)
	if !known || spec.Progress.HandOverMessage == "" {
		return false
	}
	switch stop.Reason {
	case infrav1.HostUnavailableReason:
		return true // Maintenance is the user's choice, and no outage.
	case infrav1.UnauthorizedReason, infrav1.InvalidCredentialsReason:
		return false // The server may be sound, and other servers may have the same password.
	}
	return waited >= time.Duration(spec.Strategy.TimeoutSeconds)*time.Second
}

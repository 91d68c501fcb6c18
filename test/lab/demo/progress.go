package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
)

const (
	pollInterval = 3 * time.Second
	heartbeat    = 30 * time.Second
	messageWidth = 100
)

// await reports progress until check returns nil. Until then, check's error says what is missing.
func (l *Lab) await(ctx context.Context, check func(context.Context, *snapshot) error) error {
	var missing error
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		s, err := l.snapshot(ctx)
		if err == nil {
			l.progress.observe(s.subjects())
			err = check(ctx, s)
		}
		if errors.Is(err, ErrBootstrapFailed) {
			return false, err
		}
		if err != nil && (ctx.Err() == nil || missing == nil) {
			missing = err
			l.progress.waiting(missing)
		}
		return err == nil, nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%w: %w", context.Cause(ctx), missing)
	}
	return err
}

// progress prints a line for each change of a Ready condition, and breaks long silences.
type progress struct {
	out             io.Writer
	clock           clock.PassiveClock
	start, lastLine time.Time
	// shown is the last state printed for each subject.
	shown map[string]string
}

func newProgress(out io.Writer, clock clock.PassiveClock) *progress {
	return &progress{out: out, clock: clock, start: clock.Now(), lastLine: clock.Now(), shown: map[string]string{}}
}

func (p *progress) say(line string) {
	p.lastLine = p.clock.Now()
	seconds := int(p.lastLine.Sub(p.start).Seconds())
	fmt.Fprintf(p.out, "[%2d:%02d] %s\n", seconds/60, seconds%60, line)
}

func (p *progress) observe(subjects []subject) {
	for _, subject := range subjects {
		ready := meta.FindStatusCondition(subject.conditions, infrav1.ReadyCondition)
		if ready == nil {
			continue
		}
		if state := summarize(*ready); state != p.shown[subject.name] {
			p.shown[subject.name] = state
			p.say(subject.name + ": " + state)
		}
	}
}

func (p *progress) waiting(missing error) {
	if p.clock.Since(p.lastLine) >= heartbeat {
		p.say("Still waiting: " + missing.Error())
	}
}

// summarize fits a Ready condition on one line. Cluster API's messages are lists, with the first cause first.
func summarize(ready metav1.Condition) string {
	if ready.Status == metav1.ConditionTrue {
		return "Ready"
	}
	first, _, _ := strings.Cut(ready.Message, "\n* ")
	message := []rune(strings.Join(strings.Fields(strings.TrimPrefix(first, "* ")), " "))
	if len(message) == 0 {
		return ready.Reason
	}
	if len(message) > messageWidth {
		message = append(message[:messageWidth], '…')
	}
	return ready.Reason + ": " + string(message)
}

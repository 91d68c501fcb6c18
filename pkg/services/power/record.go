package power

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/pkg/scope"
)

type phase string

const (
	idle     phase = ""
	stopping phase = "Stopping"
	starting phase = "Starting"
	keptOff  phase = "Off"
)

// record is the value of PowerRecordAnnotation. Later releases must be able to read it.
type record struct {
	Phase      phase     `json:"phase,omitempty"`
	Soft       bool      `json:"soft,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	Checkpoint string    `json:"checkpoint,omitempty"`
	// Ordered is true if the reboot under way is for History.Remediation.
	Ordered bool `json:"ordered,omitempty"`
	History
}

// History is what is kept of the changes that have ended.
type History struct {
	// Started is when hostlab last powered the device on for any request.
	Started time.Time `json:"started,omitzero"`
	// Remediation is the last to have asked for a reboot. It has had Reboots, of which the last ended at Rebooted.
	Remediation infrav1.ID `json:"remediation,omitempty"`
	Reboots     int32      `json:"reboots,omitempty"`
	Rebooted    time.Time  `json:"rebooted,omitzero"`
}

// HistoryOf returns what a machine has had, as far as it concerns one remediation.
func HistoryOf(object scope.Resource, remediation infrav1.ID) (History, error) {
	r, err := read(object)
	return r.of(remediation), err
}

func (h History) of(remediation infrav1.ID) History {
	if h.Remediation != remediation {
		return History{Started: h.Started, Remediation: remediation}
	}
	return h
}

// KeptOff reports whether the user has asked for an object to be off, or hostlab has yet to start it again.
func KeptOff(object scope.Resource) bool {
	r, _ := read(object) // Drive reports a record that cannot be read.
	return annotation(object, infrav1.PowerAnnotation) == infrav1.KeepOff || r.Phase == keptOff || (r.Phase == starting && r.Checkpoint == "")
}

func annotation(object scope.Resource, key string) string {
	return strings.ToLower(strings.TrimSpace(object.GetAnnotations()[key]))
}

func read(object scope.Resource) (r record, err error) {
	if text, found := object.GetAnnotations()[infrav1.PowerRecordAnnotation]; found {
		if err := json.Unmarshal([]byte(text), &r); err != nil {
			return record{}, outcome.Blocked(infrav1.InvalidSpecReason, "the annotation %s of %s is damaged (%w): remove it", infrav1.PowerRecordAnnotation, object.GetName(), err)
		}
	}
	if !slices.Contains([]phase{idle, stopping, starting, keptOff}, r.Phase) {
		return record{}, outcome.Blocked(infrav1.InvalidSpecReason, "the annotation %s of %s has the unknown phase %.32q: run the release that wrote it, or remove it",
			infrav1.PowerRecordAnnotation, object.GetName(), r.Phase)
	}
	return r, nil
}

// Subject is an object whose annotations may ask for a change.
type Subject struct {
	*scope.Patcher
	Object scope.Resource
}

// subject is a Subject with its record.
type subject struct {
	Subject
	record
}

// store writes a record, and in the same write removes the annotations whose requests it has taken.
func (s *subject) store(ctx context.Context, r record, taken ...string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	s.record = r
	return s.Record(ctx, func() {
		annotations := s.Object.GetAnnotations()
		if annotations == nil {
			annotations = map[string]string{}
		}
		annotations[infrav1.PowerRecordAnnotation] = string(text)
		if r == (record{}) {
			delete(annotations, infrav1.PowerRecordAnnotation)
		}
		for _, key := range taken {
			delete(annotations, key)
		}
		s.Object.SetAnnotations(annotations)
	})
}

// end forgets the change under way.
func (s *subject) end(ctx context.Context) error { return s.store(ctx, record{History: s.History}) }

func (s *subject) change(resumed bool) Change {
	return Change{Soft: s.Soft, Since: s.Since, Checkpoint: s.Checkpoint, Resumed: resumed}
}

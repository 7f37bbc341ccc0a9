package policy

import (
	"time"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/envoy"
)

// Fields are what a rule of the Gateway API says for itself. Each wins over the annotations for the same thing, unless the operator enforces those.
type Fields struct {
	// Timeout is for a whole request, and 0 there means none. TryTimeout is for each try, unless it is 0.
	Timeout       *time.Duration
	TryTimeout    time.Duration
	Retry         *RetryFields
	CORS          *envoy.CORS
	ResponseEdits envoy.HeaderEdits
}

// RetryFields turn retries on. Their zero values leave the operator's settings as they are.
type RetryFields struct {
	Statuses []uint32
	Attempts uint32
	BackOff  time.Duration
}

// WithFields returns a policy with the same guards, and a notice for each field that is overruled.
func (p *Policy) WithFields(fields Fields) (*Policy, problem.List) {
	if fields.Timeout == nil && fields.TryTimeout == 0 && fields.Retry == nil && fields.CORS == nil && len(fields.ResponseEdits.Names()) == 0 {
		return p, nil
	}
	r := &reader{Settings: &Settings{cfg: p.cfg, owner: p.owner, written: p.written}, fields: fields}
	return &Policy{r.readTable(), p.guards, p.labels, p.alwaysPublic}, r.overruled
}

// overrules reports whether the operator enforces one of some annotations, and if so notes that a field is ignored.
func (r *reader) overrules(field string, annotations ...Annotation) bool {
	for _, a := range annotations {
		if r.written.enforced(a.Name) {
			r.overruled.Addf(problem.FieldIgnored, "%s is not honoured, because policy-defaults entry %d enforces %s", field, r.written[a.Name][0].entry, a.Name)
			return true
		}
	}
	return false
}

// Package problem has the reasons for which part of an Ingress or a route is not served as written.
package problem

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is why part of an Ingress or a route is not served as written.
type Problem struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// Reason is the kind of a problem, as it appears in an Ingress's status.
type Reason string

// The reasons.
const (
	DomainConflict    Reason = "DomainConflict"
	InvalidHost       Reason = "InvalidHost"
	InvalidRule       Reason = "InvalidRule"
	InvalidPath       Reason = "InvalidPath"
	InvalidHeader     Reason = "InvalidHeader"
	InvalidAnnotation Reason = "InvalidAnnotation"
	InvalidSecret     Reason = "InvalidSecret"
	ForbiddenBackend  Reason = "ForbiddenBackend"
	LimitExceeded     Reason = "LimitExceeded"
	GatewaysFull      Reason = "GatewaysFull"
	// NotHonoured is for an annotation of ingress-nginx without which a Kubernetes Ingress cannot be served.
	NotHonoured Reason = "NotHonoured"

	// These are the Gateway API's own.
	UnsupportedValue    Reason = "UnsupportedValue"
	UnsupportedProtocol Reason = "UnsupportedProtocol"
	InvalidKind         Reason = "InvalidKind"
	RefNotPermitted     Reason = "RefNotPermitted"

	ServiceMissing   Reason = "ServiceMissing"
	PortMissing      Reason = "PortMissing"
	SecretMissing    Reason = "SecretMissing"
	NoReadyEndpoints Reason = "NoReadyEndpoints"
	TargetMissing    Reason = "TargetMissing"

	HeaderIgnored     Reason = "HeaderIgnored"
	AnnotationIgnored Reason = "AnnotationIgnored"
	AnnotationUnclear Reason = "AnnotationUnclear"
	IssuerUnavailable Reason = "IssuerUnavailable"
	TLSHostIgnored    Reason = "TLSHostIgnored"
	TargetIgnored     Reason = "TargetIgnored"
	RenewalIgnored    Reason = "RenewalIgnored"
	PathTargetMissing Reason = "PathTargetMissing"
	PathIgnored       Reason = "PathIgnored"
	GuardRenamed      Reason = "GuardRenamed"
	GuardUnused       Reason = "GuardUnused"
	TargetAmbiguous   Reason = "TargetAmbiguous"
	ClientsHidden     Reason = "ClientsHidden"
	FieldIgnored      Reason = "FieldIgnored"
	GuardInherited    Reason = "GuardInherited"

	CertificateExpired     Reason = "CertificateExpired"
	CertificateNotYetValid Reason = "CertificateNotYetValid"
	CertificateMismatch    Reason = "CertificateMismatch"
)

// Severity is what a problem means for readiness.
type Severity int

// The severities, from the mildest.
const (
	// Notice leaves the Ingress Ready.
	Notice Severity = iota
	// Missing means that the Ingress waits for another object.
	Missing
	// Invalid means that someone has to edit something.
	Invalid
)

// Severity returns what problems of this kind mean for readiness.
func (r Reason) Severity() Severity {
	switch r {
	case HeaderIgnored, AnnotationIgnored, AnnotationUnclear, IssuerUnavailable, TLSHostIgnored, TargetIgnored, RenewalIgnored, PathTargetMissing, PathIgnored,
		GuardRenamed, GuardUnused, TargetAmbiguous, ClientsHidden, FieldIgnored, GuardInherited, CertificateExpired, CertificateNotYetValid, CertificateMismatch:
		return Notice
	case ServiceMissing, PortMissing, SecretMissing, NoReadyEndpoints, TargetMissing:
		return Missing
	default:
		return Invalid
	}
}

// New returns a problem with a formatted message.
func New(reason Reason, format string, args ...any) *Problem {
	return &Problem{reason, fmt.Sprintf(format, args...)}
}

// maxListed bounds what one bad Ingress adds to the controller's memory and to `kourier check`.
const maxListed = 20

// List is the problems of one Ingress.
type List []Problem

// Add notes each problem once. Past maxListed, it notes only one that is worse than all before it.
func (l *List) Add(problems ...Problem) {
	for _, next := range problems {
		asBad := func(p Problem) bool { return p.Reason.Severity() >= next.Reason.Severity() }
		if !slices.Contains(*l, next) && (len(*l) < maxListed || !slices.ContainsFunc(*l, asBad)) {
			*l = append(*l, next)
		}
	}
}

// Addf is Add for a new problem.
func (l *List) Addf(reason Reason, format string, args ...any) { l.Add(*New(reason, format, args...)) }

// OnlyNotices reports whether all of the Ingress is served.
func (l *List) OnlyNotices() bool {
	return !slices.ContainsFunc(*l, func(p Problem) bool { return p.Reason.Severity() > Notice })
}

// AndMore begins the last part of a message that leaves out some problems.
const AndMore = "and at least "

// Join makes one problem of several: it has the first one's reason, and the messages of the first few. It is nil if there are none.
func Join(problems []Problem) *Problem {
	const shown = 3
	if len(problems) == 0 {
		return nil
	}
	var messages []string
	for _, p := range problems[:min(len(problems), shown)] {
		messages = append(messages, p.Message)
	}
	if len(problems) > shown {
		messages = append(messages, fmt.Sprintf(AndMore+"%d more", len(problems)-shown))
	}
	return &Problem{problems[0].Reason, strings.Join(messages, "; ")}
}

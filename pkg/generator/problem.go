package generator

import (
	"fmt"
	"slices"
)

// Problem is why part of an Ingress is not served as written.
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

	ServiceMissing   Reason = "ServiceMissing"
	PortMissing      Reason = "PortMissing"
	SecretMissing    Reason = "SecretMissing"
	NoReadyEndpoints Reason = "NoReadyEndpoints"
	TargetMissing    Reason = "TargetMissing"

	HeaderIgnored     Reason = "HeaderIgnored"
	AnnotationIgnored Reason = "AnnotationIgnored"
	TLSHostIgnored    Reason = "TLSHostIgnored"
	TargetIgnored     Reason = "TargetIgnored"
	RenewalIgnored    Reason = "RenewalIgnored"
	PathTargetMissing Reason = "PathTargetMissing"
	PathIgnored       Reason = "PathIgnored"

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
	case HeaderIgnored, AnnotationIgnored, TLSHostIgnored, TargetIgnored, RenewalIgnored, PathTargetMissing, PathIgnored,
		CertificateExpired, CertificateNotYetValid, CertificateMismatch:
		return Notice
	case ServiceMissing, PortMissing, SecretMissing, NoReadyEndpoints, TargetMissing:
		return Missing
	default:
		return Invalid
	}
}

func problemf(reason Reason, format string, args ...any) *Problem {
	return &Problem{reason, fmt.Sprintf(format, args...)}
}

func (t *translation) report(reason Reason, format string, args ...any) {
	t.add(*problemf(reason, format, args...))
}

// add notes a problem once. Past maxProblems, it notes only one that is worse than all before it.
func (t *translation) add(problem Problem) {
	asBad := func(p Problem) bool { return p.Reason.Severity() >= problem.Reason.Severity() }
	if slices.Contains(t.Problems, problem) || (len(t.Problems) >= maxProblems && slices.ContainsFunc(t.Problems, asBad)) {
		return
	}
	t.Problems = append(t.Problems, problem)
}

// complete reports whether all of the Ingress is served.
func (t *translation) complete() bool {
	return !slices.ContainsFunc(t.Problems, func(p Problem) bool { return p.Reason.Severity() > Notice })
}

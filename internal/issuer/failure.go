package issuer

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

// Cause is the kind of a Failure, and the label of a metric.
type Cause string

// The causes.
const (
	Unreachable Cause = "unreachable"
	Untrusted   Cause = "untrusted"
	BadStatus   Cause = "bad-status"
	BadAnswer   Cause = "bad-answer"
	WrongIssuer Cause = "wrong-issuer"
)

// Failure is why a fetch gave no keys.
type Failure struct {
	Cause Cause `json:"cause"`
	// Message is one short line.
	Message string `json:"message"`
}

// causedError is an error whose Cause is known.
type causedError struct {
	error
	cause Cause
}

func failing(cause Cause, format string, args ...any) error {
	return causedError{fmt.Errorf(format, args...), cause}
}

func failureOf(err error) *Failure {
	const mostBytes = 1024 // An issuer chooses part of the text.
	message := typed.WithoutQueries(strings.Join(strings.Fields(err.Error()), " "))
	failure := &Failure{Unreachable, strings.ToValidUTF8(message[:min(len(message), mostBytes)], "")}
	if caused, found := errors.AsType[causedError](err); found {
		failure.Cause = caused.cause
	} else if _, found := errors.AsType[*tls.CertificateVerificationError](err); found {
		failure.Cause = Untrusted
	}
	return failure
}

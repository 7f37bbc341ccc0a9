package hosts

import (
	"strings"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
)

// Check says why no object of a namespace may claim a host, which typed.Host has made of what was written.
// It keeps a tenant from the cluster-local names of another namespace, such as app.other.svc.
func Check(host, written, from, clusterDomain string) *problem.Problem {
	if host != "*" && !typed.IsDNSName(strings.TrimPrefix(host, "*.")) {
		return problem.New(problem.InvalidHost, "host %s is not a DNS name, with or without a leading *.", typed.Quote(written))
	}
	if host == probe.HealthHost || probe.IsReserved(host) {
		return problem.New(problem.DomainConflict, "host %q belongs to the gateway itself", host)
	}
	service, isService := strings.CutSuffix(strings.TrimSuffix(host, "."+clusterDomain), ".svc")
	namespace := service[strings.LastIndex(service, ".")+1:]
	// A bare x.svc names no namespace: it is the short name of a Route in the namespace svc.
	if isService && namespace != from && (namespace != service || service == "*") {
		return problem.New(problem.DomainConflict, "host %q belongs to namespace %q", host, namespace)
	}
	return nil
}

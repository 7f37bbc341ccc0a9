package controller

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// Report is the state of the Ingresses and the settings.
type Report struct {
	// Paused means that the source has lost touch with its objects.
	Paused    bool
	Ingresses int
	NotReady  []Finding
	Settings  []config.Problem
}

// Finding is one remark on an Ingress.
type Finding struct {
	Ingress types.NamespacedName
	Reason  string
	Message string
}

// Lookup is all that bears on the requests for one host.
type Lookup struct {
	Config *config.Config
	// Ingress has no name if none holds the host or a wildcard over it.
	Ingress     types.NamespacedName
	Domain      string
	Translation generator.Result
	Endpoints   map[string][]netip.AddrPort
	// Secret is the certificate that the host's name gets, if any.
	Secret string
}

// Report waits until the controller is running, and describes it.
func (c *Controller) Report(ctx context.Context) (Report, error) {
	return ask(ctx, c, func() Report {
		report := Report{Paused: !c.synced, Ingresses: len(c.ingresses), Settings: c.settings.problems}
		for _, ing := range slices.SortedFunc(maps.Values(c.ingresses), byName) {
			if v := c.recordedVerdict(ing.object).orPending(); v.ready != corev1.ConditionTrue {
				report.NotReady = append(report.NotReady, Finding{ing.name, v.reason, v.message})
			}
		}
		return report
	})
}

// Problems lists all that can be found wrong with the Ingresses without a gateway.
func (c *Controller) Problems(ctx context.Context) ([]Finding, error) {
	return ask(ctx, c, func() (findings []Finding) {
		for _, ing := range slices.SortedFunc(maps.Values(c.ingresses), byName) {
			for _, p := range slices.Concat(ing.served.Problems, c.endpointProblems(c.withSlices(ing.served))) {
				findings = append(findings, Finding{ing.name, string(p.Reason), p.Message})
			}
		}
		return findings
	})
}

// withSlices leaves out the backends whose slices Kubernetes has yet to make.
func (c *Controller) withSlices(result generator.Result) generator.Result {
	result.Backends = slices.DeleteFunc(slices.Clone(result.Backends), func(b generator.Backend) bool {
		s := c.services[b.Service]
		return s.object != nil && len(s.object.Spec.Selector) > 0 && len(s.slices) == 0
	})
	return result
}

// Lookup finds what serves a lower-case host on the public or the cluster-local ports.
func (c *Controller) Lookup(ctx context.Context, name string, local bool) (Lookup, error) {
	return ask(ctx, c, func() Lookup {
		found := Lookup{Config: c.settings.config, Secret: secretFor(c.certificates(local), name), Endpoints: map[string][]netip.AddrPort{}}
		domains := patterns(name)
		i := slices.IndexFunc(domains, func(domain string) bool { return c.hosts[domain] != nil })
		if i < 0 {
			return found
		}
		holder := c.hosts[domains[i]].holder
		found.Ingress, found.Domain = holder.name, domains[i]
		found.Translation = generator.Translate(holder.object, &references{controller: c}, c.settings.config)
		for _, b := range found.Translation.Backends {
			found.Endpoints[b.Name], _ = b.Endpoints(c.services[b.Service].slices)
		}
		return found
	})
}

func secretFor(certificates envoy.Certificates, name string) string {
	for _, pattern := range patterns(name) {
		if secret := certificates.ByName[pattern]; secret != "" {
			return secret
		}
	}
	return certificates.Default
}

// ask runs a question in the controller's goroutine, once all that came before it has been dealt with.
func ask[T any](ctx context.Context, c *Controller, question func() T) (T, error) {
	answer := make(chan T, 1)
	c.post(func() { c.questions = append(c.questions, func() { answer <- question() }) })
	select {
	case result := <-answer:
		return result, nil
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

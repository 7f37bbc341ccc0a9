package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
)

// Report is the state of the Ingresses and the settings.
type Report struct {
	// Blocked means that a broken watch, BlockingSecret or the lack of config-kourier keeps the controller from starting, and Paused that routes cannot change.
	Blocked, Paused bool
	BlockingSecret  string
	BrokenWatches   []BrokenWatch
	Ingresses       int
	NotReady        []Finding
	// Warnings are the problems that leave an Ingress Ready, but for those in Certificates.
	Warnings     []Finding
	NoEndpoints  []EmptyService
	Certificates []CertificateFinding
	Issuers      []IssuerFinding
	Room         RoomReport
	// Each of these two is nil while it is off.
	GatewayAPI          *APIReport
	KubernetesIngresses *IngressReport
	// IssuerUsers has the Ingresses that accept each issuer's tokens, by its name.
	IssuerUsers map[string][]string
	Config      *config.Config
	Settings    []config.Problem
	// RoutesHeldFor has the keys for want of which running gateways keep their routes. With AllClosed, new ones wait too.
	RoutesHeldFor []string
	AllClosed     bool
}

// EmptyService is a Service that some Ingresses send requests to, and that has no endpoint for them.
type EmptyService struct {
	Service string `json:"service"`
	problem.Problem
	Ingresses []string `json:"ingresses"`
}

// Finding is one remark on an Ingress.
type Finding struct {
	Ingress string `json:"ingress"`
	problem.Problem
}

// Report waits until the controller is running or blocked, and describes it.
func (c *Controller) Report(ctx context.Context) (Report, error) {
	return askWhen(ctx, c, func() bool { return c.running || c.start.blocked() }, func() Report {
		report := Report{
			Blocked: c.start.blocked(), BlockingSecret: c.start.blockingSecret(), Paused: c.paused(), BrokenWatches: c.watches.broken(),
			Ingresses: len(c.index.ingresses), Config: c.settings.config, Settings: c.settings.problems,
			RoutesHeldFor: c.settings.guesses.Keys, AllClosed: c.settings.allClosed(), Issuers: c.issuers.findings(), IssuerUsers: map[string][]string{},
			Room: c.admissions.report(), GatewayAPI: c.gatewayAPI.report(), KubernetesIngresses: c.ingressAPI.report(),
		}
		for _, name := range slices.SortedFunc(maps.Keys(c.index.ingresses), hosts.Compare) {
			v := c.statuses.Recorded(c.index.ingresses[name].object)
			if !v.IsReady() {
				report.NotReady = append(report.NotReady, Finding{name.String(), problem.Problem{Reason: problem.Reason(v.Reason), Message: v.Message}})
			}
			report.Warnings = append(report.Warnings, c.warnings(name, v)...)
			for _, issuer := range c.snapshot.Served(name).Issuers {
				report.IssuerUsers[issuer] = append(report.IssuerUsers[issuer], name.String())
			}
		}
		if c.running {
			report.NoEndpoints, report.Certificates = c.emptyServices(), c.judge.certificateFindings(time.Now(), nearExpiry)
		}
		return report
	})
}

// warnings come from the translation, since a status has only the first few, and none while it is not Ready.
func (c *Controller) warnings(name types.NamespacedName, recorded status.Verdict) (findings []Finding) {
	served := c.judge.withUnusedGuard(name, c.snapshot.Served(name))
	problems := slices.Concat(c.issuers.notices(served.Issuers, recorded), served.Problems)
	for _, notice := range lackNotices {
		if notice.isIn(recorded) { // Only the leader asks the gateways.
			problems = append(problems, notice.Problem)
		}
	}
	for _, p := range problems {
		if p.Reason.Severity() == problem.Notice {
			findings = append(findings, Finding{name.String(), p})
		}
	}
	return findings
}

func (c *Controller) emptyServices() (empty []EmptyService) {
	for _, b := range c.snapshot.EmptyBackends() {
		_, problem := b.Endpoints(c.index.slices[b.Service])
		if problem == nil { // They are on their way to the gateways.
			continue
		}
		routed := func(other backend.Backend) bool { return other.Name == b.Name }
		ingresses := slices.DeleteFunc(slices.Clone(c.index.users[reference{serviceKind, b.Service}]), func(user types.NamespacedName) bool {
			return !slices.ContainsFunc(c.snapshot.Served(user).Backends, routed)
		})
		if len(ingresses) > 0 {
			empty = append(empty, EmptyService{b.Service.String(), *problem, ingresses.names()})
		}
	}
	return empty
}

// Problems lists all that can be found wrong with the Ingresses without a gateway.
func (c *Controller) Problems(ctx context.Context) ([]Finding, error) {
	// Kubernetes makes the slices of a Service with a selector, so files need not have them.
	slicesToCome := func(b backend.Backend) bool {
		service := c.index.services[b.Service]
		return service != nil && len(service.Spec.Selector) > 0 && len(c.index.slices[b.Service]) == 0
	}
	return ask(ctx, c, func() (findings []Finding) {
		for _, name := range slices.SortedFunc(maps.Keys(c.index.ingresses), hosts.Compare) {
			served := c.judge.served(name)
			backends := slices.DeleteFunc(slices.Clone(served.Backends), slicesToCome)
			for _, p := range slices.Concat(served.Problems, c.index.endpointProblems(backends)) {
				findings = append(findings, Finding{name.String(), p})
			}
		}
		return findings
	})
}

// Lookup says what gateways were given for a host, which while paused may be older than the objects.
func (c *Controller) Lookup(ctx context.Context, q snapshot.Query) (snapshot.Found, error) {
	return ask(ctx, c, func() snapshot.Found {
		found := c.snapshot.Lookup(q)
		found.Served, found.Keyless = c.judge.served(found.Owner), c.issuers.whyKeyless()
		if found.Port.Number != 0 {
			c.addMerged(&found, q.Host)
		}
		return found
	})
}

// ask runs a question in the controller's goroutine, once all that came before it has been dealt with.
func ask[T any](ctx context.Context, c *Controller, question func() T) (T, error) {
	return askWhen(ctx, c, func() bool { return c.running }, question)
}

func askWhen[T any](ctx context.Context, c *Controller, answerable func() bool, question func() T) (T, error) {
	answer := make(chan T, 1)
	try := func() (done bool) {
		if !answerable() {
			return ctx.Err() != nil
		}
		answer <- question()
		return true
	}
	c.post(func() { c.questions = append(c.questions, try) })
	select {
	case result := <-answer:
		return result, nil
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

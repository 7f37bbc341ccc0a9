// Package explain says what a gateway does with a request, by following it through the model that the gateway's routes were built from.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
)

// Request is a request as a client would send it.
type Request struct {
	URL          string      `json:"url"`
	Method       string      `json:"method"`
	Headers      http.Header `json:"headers,omitempty"`
	ClusterLocal bool        `json:"clusterLocal"`
	// Gateway is the namespace and the name of one with an address of its own.
	Gateway string `json:"gateway,omitempty"`
	// Client is the address that the connection, or its PROXY header, comes from. Without one, source ranges are only shown.
	Client netip.Addr `json:"client,omitzero"`
}

// Answer is what happens to a request.
type Answer struct {
	// Status is what the gateway answers itself. It is zero for a request that is forwarded, or that gets no handshake.
	Status  int    `json:"status,omitempty"`
	Outcome string `json:"outcome"`

	// Object is the Knative Service, Route or DomainMapping in the files that the Ingress would be made from.
	Object  string `json:"object,omitempty"`
	Ingress string `json:"ingress,omitempty"`
	Domain  string `json:"domain,omitempty"`
	// These four take the place of Ingress and Path for the Gateway API, and the last two for a Kubernetes Ingress. Route has its kind too.
	Gateway  string `json:"gateway,omitempty"`
	Listener string `json:"listener,omitempty"`
	Route    string `json:"route,omitempty"`
	Rule     string `json:"rule,omitempty"`
	// Path is where in the Ingress's spec the matching path stands.
	Path        string `json:"path,omitempty"`
	Certificate string `json:"certificate,omitempty"`
	// CertificateNames are its alternative names.
	CertificateNames  []string  `json:"certificateNames,omitempty"`
	CertificateExpiry time.Time `json:"certificateExpiry,omitzero"`
	RewriteHost       string    `json:"rewriteHost,omitempty"`
	// RewritePath is the path and the query that the backend gets, if it is not the client's.
	RewritePath string            `json:"rewritePath,omitempty"`
	Splits      []Split           `json:"splits,omitempty"`
	Mirrors     []string          `json:"mirrors,omitempty"`
	Retried     bool              `json:"retried"`
	Retry       string            `json:"retry,omitempty"`
	Policies    []string          `json:"policies,omitempty"`
	Problems    []problem.Problem `json:"problems,omitempty"`
	// Assumptions are about what the files do not say.
	Assumptions []string `json:"assumptions,omitempty"`
	// Next is what happens when the request comes back to the gateway, as it does in a chain of mappings.
	Next *Answer `json:"next,omitempty"`

	// proviso ends the Outcome; see policy.Effect.
	proviso string
}

// Split is one place that the request may go.
type Split struct {
	Percent uint32 `json:"percent"`
	// Service is empty if it is unusable, and this share gets 503, or on an HTTPRoute 500.
	Service string   `json:"service,omitempty"`
	Cluster string   `json:"cluster"`
	Pods    []string `json:"pods"`
	DNS     bool     `json:"dns,omitempty"`
	// PodsAssumed means that only the cluster knows the Service's pods, and it is taken to have some.
	PodsAssumed bool `json:"podsAssumed,omitempty"`
	// Gateway means that the gateway sends the request to itself.
	Gateway bool              `json:"gateway,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// Edits are what a route's filters do to the headers.
	Edits []string `json:"edits,omitempty"`
}

// Finder looks a host up; see controller.Controller.
type Finder interface {
	Lookup(ctx context.Context, q snapshot.Query) (snapshot.Found, error)
}

// Foreseen is the part of a Finder's objects that were not read, but derived from those that people write.
type Foreseen struct {
	// Origins names what each such Ingress comes from. It is taken to get a certificate if it has none.
	Origins map[types.NamespacedName]string
	// Services are taken to get pods.
	Services sets.Set[types.NamespacedName]
}

// Explain follows a request through the gateway.
func Explain(ctx context.Context, finder Finder, req Request) (Answer, error) {
	return Foreseen{}.Explain(ctx, finder, req)
}

// Explain is the function of that name, with the benefit of the doubt for what is foreseen.
func (f Foreseen) Explain(ctx context.Context, finder Finder, req Request) (Answer, error) {
	return f.explainHop(ctx, finder, req, mostHops)
}

// Host returns the one that routes go by, in lower case. It is empty if the URL is bad.
func (r Request) Host() string {
	_, authority, _ := r.target()
	return hostOf(authority)
}

func (r Request) target() (target *url.URL, authority string, err error) {
	if !strings.Contains(r.URL, "://") {
		r.URL = "http://" + r.URL
	}
	target, err = url.Parse(r.URL)
	if err != nil || target.Host == "" || (target.Scheme != "http" && target.Scheme != "https") {
		return nil, "", fmt.Errorf("%q is not an http or https URL", r.URL)
	}
	return target, finalDot.ReplaceAllString(cmp.Or(r.Headers.Get("Host"), target.Host), "$1"), nil
}

func hostOf(authority string) string { return strings.ToLower((&url.URL{Host: authority}).Hostname()) }

var finalDot = regexp.MustCompile(`\.(:\d*)?$`)

// mostHops ends the explanation of a loop.
const mostHops = 3

func (f Foreseen) explainHop(ctx context.Context, finder Finder, req Request, hopsLeft int) (Answer, error) {
	target, authority, err := req.target()
	if err != nil {
		return Answer{}, err
	}
	host := hostOf(authority)
	// The handshake names the URL's host, whatever the Host header says.
	serverName := strings.TrimSuffix(strings.ToLower(target.Hostname()), ".")
	found, err := req.lookUp(ctx, finder, target, snapshot.Query{Host: host, ServerName: serverName, Local: req.ClusterLocal})
	if err != nil {
		return Answer{}, err
	}

	var answer Answer
	arrived := arrive(req, target, authority, found.Config)
	arrived.port, arrived.serverName = found.Port, serverName
	if answer.findRoute(&found, &arrived); found.Domain != "" {
		answer.Ingress, answer.Domain, answer.Problems = found.Owner.String(), found.Domain, found.Served.Problems
		answer.Object = f.Origins[found.Owner]
	}
	if target.Scheme == "https" && found.Certificate != nil {
		answer.describe(found.Certificate, serverName)
	} else if target.Scheme == "https" && answer.Object != "" {
		answer.Assumptions = []string{"the cluster has a certificate for " + serverName}
	}
	switch {
	case target.Scheme == "https" && answer.Certificate == "" && answer.Object == "" && (found.VirtualHost != nil || len(f.Origins) == 0):
		answer.Outcome = fmt.Sprintf("the TLS handshake fails: %s has no certificate on this port, and there is no default one", target.Hostname())
	case arrived.hidesDots && (found.VirtualHost == nil || arrived.firstMatch(found.VirtualHost) == nil):
		answer.Status, answer.Outcome = http.StatusBadRequest, urlpath.HidesDots
	case found.VirtualHost == nil && ((found.Merged != nil && found.Config.GatewayAPI) || req.Gateway != ""):
		answer.Status, answer.Outcome = http.StatusNotFound, "no route of the Gateway matches this host, port, path and these headers"
	case found.VirtualHost == nil:
		answer.Status, answer.Outcome = http.StatusNotFound, "no Ingress holds the host "+host
		if found.Config.MergesHosts() {
			answer.Outcome += ", and no route is served there; kourier status, or check, names those that are refused"
		}
	default:
		answer.follow(found, arrived, f.Services)
	}
	if next, again := answer.secondHop(req, pathOf(target, found.Config), found.Config); again && hopsLeft > 1 {
		answer.Next = &Answer{}
		*answer.Next, err = f.explainHop(ctx, finder, next, hopsLeft-1)
		answer.Status, answer.Outcome = answer.Next.Status, "sent through the gateway again, where: "+answer.Next.Outcome
		answer.Retried, answer.Retry = answer.Next.Retried, "" // Only the last hop's policy covers the pod.
	}
	if answer.proviso != "" && answer.Status != http.StatusForbidden { // A request that fails it gets that too.
		answer.Outcome += ", " + answer.proviso
	}
	return answer, err
}

// describe adds why a client would refuse a certificate. The Ingress knows nothing of a default one, or of a name under its wildcard.
func (a *Answer) describe(certificate *certificate.Certificate, serverName string) {
	a.Certificate, a.CertificateNames, a.CertificateExpiry = certificate.Secret.String(), certificate.Names(), certificate.NotAfter.UTC()
	add := func(p problem.Problem) {
		if !slices.Contains(a.Problems, p) {
			a.Problems = append(slices.Clip(a.Problems), p)
		}
	}
	if lapse := certificate.Lapse(time.Now()); lapse != nil {
		add(*lapse)
	}
	if !certificate.Covers(serverName) {
		add(certificate.Mismatch(serverName))
	}
}

// secondHop returns the request as it comes back to the gateway, if it does.
func (a *Answer) secondHop(first Request, path string, cfg *config.Config) (Request, bool) {
	if len(a.Splits) != 1 || !a.Splits[0].Gateway || a.RewriteHost == "" {
		return Request{}, false
	}
	next := Request{URL: "http://" + a.RewriteHost + cmp.Or(a.RewritePath, path), Method: first.Method, Headers: http.Header{}, ClusterLocal: true, Client: probe.OwnAddress(cfg.ListenAddresses)}
	maps.Copy(next.Headers, first.Headers)
	next.Headers.Del("Host")
	for name, value := range a.Splits[0].Headers {
		next.Headers.Set(name, value)
	}
	return next, true
}

func (a *Answer) follow(found snapshot.Found, req arrival, foreseen sets.Set[types.NamespacedName]) {
	host := found.VirtualHost
	r := req.firstMatch(host)
	if r == nil {
		a.Status, a.Outcome = int(route.NoPath.Status), route.NoPath.Why
		if req.local = true; req.firstMatch(host) != nil {
			a.Outcome = "the path is cluster-local, and is not served on the public ports"
		}
		return
	}

	if req.Keyless = found.Keyless; r.Merging == nil {
		a.Path = r.Name
	}
	redirect, redirects := r.Action.(route.Redirect)
	forward, toHTTPS := r.Forward(), host.RedirectsToHTTPS(r) && req.plaintext
	req.Redirected, req.Forwarded = toHTTPS || redirects, !toHTTPS && len(forward.Splits) > 0
	req.Exempt, req.Movable = r.Challenge && req.Forwarded, !req.local && !strings.HasPrefix(r.Match.Prefix, urlpath.ChallengePrefix)
	_, req.Tagged = r.Match.Headers[wire.TagHeader]
	if req.isWebsocket() {
		forward, _ = forward.ForWebsockets()
	}
	forward.Splits, req.Stuck = req.splitsOf(forward)
	met := a.meet(r.Policy, host.Public, req.Request)
	a.proviso = met.Proviso

	switch response, responds := r.Action.(route.Respond); {
	case a.Status != 0: // A policy answers before the router sees the request.
	case req.hidesDots:
		a.Status, a.Outcome = http.StatusBadRequest, urlpath.HidesDots
	case met.Moved:
		a.Status, a.Outcome = http.StatusPermanentRedirect, "redirected, because of the annotation redirect-to"
	case toHTTPS:
		a.Status, a.Outcome = http.StatusMovedPermanently, "redirected to HTTPS, because the Ingress has httpOption: Redirected"
		if r.HTTPSOnly {
			a.Outcome = "redirected to HTTPS, because of spec.tls or the annotation https-redirect"
		}
		if req.Method != http.MethodGet && req.Method != http.MethodHead {
			a.Status = http.StatusPermanentRedirect
		}
	case redirects:
		a.Status, a.Outcome = int(redirect.Status), "redirected to "+req.locationOf(redirect.On(req.port, host.Domains[0]), r.Match)
	case responds:
		a.Status, a.Outcome = int(response.Status), response.Why
	default:
		a.Retried, a.Retry = met.Retry != "", cmp.Or(met.Retry, "no: a dropped connection gives 503, or 502 behind the activator or a queue-proxy")
		if forward.RewritePrefix+forward.RewritePath != "" {
			a.RewritePath = req.pathWith(forward.RewritePrefix, forward.RewritePath, r.Match)
		}
		a.forward(forward, found.Addresses, foreseen)
	}
}

// meet notes what each rule of a policy does to the request. The first that answers it decides the status.
// It returns the rest of their effects as one.
func (a *Answer) meet(p *policy.Policy, public bool, req policy.Request) (met policy.Effect) {
	for _, effect := range p.Explain(public, req) {
		if effect.Summary != "" {
			a.Policies = append(a.Policies, effect.Summary)
		}
		if a.Status == 0 { // Otherwise the request has been answered before this rule.
			met.Proviso = cmp.Or(met.Proviso, effect.Proviso)
		}
		a.Status, a.Outcome = cmp.Or(a.Status, effect.Status), cmp.Or(a.Outcome, effect.Outcome)
		met.Retry, met.Moved = cmp.Or(met.Retry, effect.Retry), met.Moved || effect.Moved
	}
	slices.Sort(a.Policies)
	return met
}

func (a *Answer) forward(forward route.Forward, addresses map[string][]netip.AddrPort, foreseen sets.Set[types.NamespacedName]) {
	a.RewriteHost, a.Outcome = forward.RewriteHost, "forwarded"
	a.Mirrors = mirrorsOf(forward)
	total := 0.0
	for _, s := range forward.Splits {
		total += float64(s.Weight)
	}
	for _, s := range forward.Splits {
		split := Split{Percent: 100, Cluster: s.ClusterName(), Pods: []string{}, Headers: map[string]string{}, Edits: editsOf(s)}
		if len(forward.Splits) > 1 {
			split.Percent = uint32(math.Round(100 * float64(s.Weight) / total))
		}
		maps.Copy(split.Headers, s.Headers)
		maps.Copy(split.Headers, forward.Headers)
		if s.IsUsable() {
			split.Service, split.Gateway, split.DNS = s.Service.String(), s.IsGateway(), !s.HasEndpoints() && !s.IsGateway()
			split.PodsAssumed = s.HasEndpoints() && foreseen.Has(s.Service)
		}
		for _, pod := range addresses[s.Name] {
			split.Pods = append(split.Pods, pod.String())
		}
		a.Splits = append(a.Splits, split)
	}
	if !slices.ContainsFunc(a.Splits, func(s Split) bool { return s.DNS || s.Gateway || s.PodsAssumed || len(s.Pods) > 0 }) {
		a.Status, a.Outcome = http.StatusServiceUnavailable, "no Service of the path has a ready endpoint"
	}
}

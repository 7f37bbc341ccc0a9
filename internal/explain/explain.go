// Package explain says what a gateway does with a request, by walking the very routes that the gateway is given.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// Request is a request as a client would send it.
type Request struct {
	URL          string      `json:"url"`
	Method       string      `json:"method"`
	Headers      http.Header `json:"headers,omitempty"`
	ClusterLocal bool        `json:"clusterLocal"`
	// Client is the address that the connection, or its PROXY header, comes from. Without one, source ranges are only shown.
	Client netip.Addr `json:"client,omitzero"`
}

// Answer is what happens to a request.
type Answer struct {
	// Status is what the gateway answers itself. It is zero for a request that is forwarded, or that gets no handshake.
	Status  int    `json:"status,omitempty"`
	Outcome string `json:"outcome"`

	Ingress string `json:"ingress,omitempty"`
	Domain  string `json:"domain,omitempty"`
	// Path is where in the Ingress's spec the matching path stands.
	Path        string `json:"path,omitempty"`
	Certificate string `json:"certificate,omitempty"`
	// CertificateNames are its alternative names.
	CertificateNames  []string  `json:"certificateNames,omitempty"`
	CertificateExpiry time.Time `json:"certificateExpiry,omitzero"`
	RewriteHost       string    `json:"rewriteHost,omitempty"`
	// RewritePath is the path and the query that the backend gets, if a prefix is removed.
	RewritePath string              `json:"rewritePath,omitempty"`
	Splits      []Split             `json:"splits,omitempty"`
	Retried     bool                `json:"retried"`
	Retry       string              `json:"retry,omitempty"`
	Policies    []string            `json:"policies,omitempty"`
	Problems    []generator.Problem `json:"problems,omitempty"`
	// Next is what happens when the request comes back to the gateway, as it does in a chain of mappings.
	Next *Answer `json:"next,omitempty"`
}

// Split is one place that the request may go.
type Split struct {
	Percent uint32 `json:"percent"`
	// Service is empty if it is unusable, and this share gets 503.
	Service string   `json:"service,omitempty"`
	Cluster string   `json:"cluster"`
	Pods    []string `json:"pods"`
	DNS     bool     `json:"dns,omitempty"`
	// Gateway means that the gateway sends the request to itself.
	Gateway bool              `json:"gateway,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// Finder looks a host up; see controller.Controller.
type Finder interface {
	Lookup(ctx context.Context, q snapshot.Query) (snapshot.Found, error)
}

// Explain follows a request through the gateway.
func Explain(ctx context.Context, finder Finder, req Request) (Answer, error) {
	return explainHop(ctx, finder, req, mostHops)
}

var finalDot = regexp.MustCompile(`\.(:\d*)?$`)

// mostHops ends the explanation of a loop.
const mostHops = 3

func explainHop(ctx context.Context, finder Finder, req Request, hopsLeft int) (Answer, error) {
	if !strings.Contains(req.URL, "://") {
		req.URL = "http://" + req.URL
	}
	target, err := url.Parse(req.URL)
	if err != nil || target.Host == "" || (target.Scheme != "http" && target.Scheme != "https") {
		return Answer{}, fmt.Errorf("%q is not an http or https URL", req.URL)
	}
	authority := finalDot.ReplaceAllString(cmp.Or(req.Headers.Get("Host"), target.Host), "$1")
	host := strings.ToLower((&url.URL{Host: authority}).Hostname())
	// The handshake names the URL's host, whatever the Host header says.
	serverName := strings.TrimSuffix(strings.ToLower(target.Hostname()), ".")
	found, err := finder.Lookup(ctx, snapshot.Query{Host: host, ServerName: serverName, Local: req.ClusterLocal})
	if err != nil {
		return Answer{}, err
	}

	var answer Answer
	if found.Domain != "" {
		answer.Ingress, answer.Domain, answer.Problems = found.Owner.String(), found.Domain, found.Served.Problems
	}
	if target.Scheme == "https" && found.Certificate != nil {
		answer.describe(found.Certificate, serverName)
	}
	switch {
	case target.Scheme == "https" && answer.Certificate == "":
		answer.Outcome = fmt.Sprintf("the TLS handshake fails: %s has no certificate on this port, and there is no default one", target.Hostname())
	case found.Domain == "":
		answer.Status, answer.Outcome = http.StatusNotFound, "no Ingress holds the host "+host
	default:
		answer.follow(found, headersOf(req, target, authority, found.Config))
	}
	if next, again := answer.secondHop(req, pathOf(target, found.Config), found.Config); again && hopsLeft > 1 {
		answer.Next = &Answer{}
		*answer.Next, err = explainHop(ctx, finder, next, hopsLeft-1)
		answer.Status, answer.Outcome = answer.Next.Status, "sent through the gateway again, where: "+answer.Next.Outcome
		answer.Retried, answer.Retry = answer.Next.Retried, "" // Only the last hop's policy covers the pod.
	}
	return answer, err
}

// describe adds why a client would refuse a certificate. The Ingress knows nothing of a default one, or of a name under its wildcard.
func (a *Answer) describe(certificate *generator.Certificate, serverName string) {
	a.Certificate, a.CertificateNames, a.CertificateExpiry = certificate.Secret.String(), certificate.Names(), certificate.NotAfter.UTC()
	add := func(problem generator.Problem) {
		if !slices.Contains(a.Problems, problem) {
			a.Problems = append(slices.Clip(a.Problems), problem)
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

func (a *Answer) follow(found snapshot.Found, request headers) {
	route := request.firstMatch(found.VirtualHost)
	if route == nil {
		a.Status, a.Outcome = http.StatusNotFound, "none of the host's paths matches this path and these headers"
		request[envoy.RoleHeader] = string(envoy.LocalHTTP)
		if request.firstMatch(found.VirtualHost) != nil {
			a.Outcome = "the path is cluster-local, and is not served on the public ports"
		}
		return
	}

	a.Path = route.GetName()
	retry := ""
	for _, explainer := range explainersOf(found, route) {
		effect := explainer(request, route)
		if effect.Summary != "" {
			a.Policies = append(a.Policies, effect.Summary)
		}
		a.Status, a.Outcome, retry = cmp.Or(a.Status, effect.Status), cmp.Or(a.Outcome, effect.Outcome), cmp.Or(retry, effect.Retry)
	}
	slices.Sort(a.Policies)
	switch {
	case a.Status != 0: // A policy answers before the router sees the request.
	case route.GetRedirect().GetResponseCode() == routev3.RedirectAction_PERMANENT_REDIRECT:
		a.Status, a.Outcome = http.StatusPermanentRedirect, "redirected, because of the annotation redirect-to"
	case route.GetRedirect() != nil:
		a.Status, a.Outcome = http.StatusMovedPermanently, "redirected to HTTPS, because the Ingress has httpOption: Redirected"
	case route.GetDirectResponse().GetStatus() == http.StatusNotFound:
		a.Status, a.Outcome = http.StatusNotFound, "the path leads to another Ingress, which is missing or has no path that matches"
	case route.GetDirectResponse() != nil:
		a.Status, a.Outcome = int(route.GetDirectResponse().GetStatus()), "the path cannot be served"
	default:
		a.Retried, a.Retry = retry != "", cmp.Or(retry, "no: a dropped connection gives 503, or 502 behind the activator or a queue-proxy")
		if prefix := route.GetRoute().GetPrefixRewrite(); prefix != "" {
			a.RewritePath = prefix + strings.TrimPrefix(request[":path"], prefixOf(route.GetMatch()))
		}
		a.forward(found, route)
	}
}

func explainersOf(found snapshot.Found, route *routev3.Route) []policy.Explainer {
	for _, name := range []string{route.GetName(), ""} {
		if set := found.Served.Policies[policy.Scope{VirtualHost: found.VirtualHost.GetName(), Route: name}]; set != nil {
			return set.Explainers()
		}
	}
	return nil
}

func (a *Answer) forward(found snapshot.Found, route *routev3.Route) {
	action := route.GetRoute()
	a.RewriteHost = action.GetHostRewriteLiteral()
	add := func(cluster string, percent uint32, own []*corev3.HeaderValueOption) {
		split := Split{Percent: percent, Cluster: cluster, Pods: []string{}, Headers: map[string]string{}}
		for _, option := range slices.Concat(own, route.GetRequestHeadersToAdd()) {
			split.Headers[option.GetHeader().GetKey()] = strings.ReplaceAll(option.GetHeader().GetValue(), "%%", "%")
		}
		for _, backend := range found.Served.Backends {
			if backend.Name == cluster {
				split.Service, split.Gateway = backend.Service.String(), backend.IsGateway()
				split.DNS = !backend.HasEndpoints() && !split.Gateway
			}
		}
		for _, pod := range found.Addresses[cluster] {
			split.Pods = append(split.Pods, pod.String())
		}
		a.Splits = append(a.Splits, split)
	}
	if action.GetCluster() != "" {
		add(action.GetCluster(), 100, nil)
	}
	for _, weighted := range action.GetWeightedClusters().GetClusters() {
		add(weighted.GetName(), weighted.GetWeight().GetValue(), weighted.GetRequestHeadersToAdd())
	}

	a.Outcome = "forwarded"
	if !slices.ContainsFunc(a.Splits, func(s Split) bool { return s.DNS || s.Gateway || len(s.Pods) > 0 }) {
		a.Status, a.Outcome = http.StatusServiceUnavailable, "no Service of the path has a ready endpoint"
	}
}

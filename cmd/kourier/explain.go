package main

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kourier/kourier/internal/explain"
	"github.com/kourier/kourier/internal/manifest"
	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/internal/wire"
)

func explainCommand() *cobra.Command {
	var (
		flags          offlineFlags
		req            explain.Request
		headers, paths []string
	)
	cmd := &cobra.Command{
		Use:   "explain URL",
		Short: "Say where a request goes, or why it gets 404, 503 or a redirect",
		Long: `Follow a request through the routes: its Ingress and path, or its listener, route and rule,
the Services and pods behind them, the headers set, the certificate, the policies, and whether it would be retried.
With -f the answer comes from files, and otherwise from a running controller. The files may hold
Knative Services, Routes and DomainMappings; the answer then lists what it assumes of the cluster.`,
		Example: "  kourier explain https://shop.team.example.com/ -f service.yaml -n team\n" +
			"  kubectl -n knative-serving exec deploy/net-kourier-controller -- kourier explain https://shop.example.com/cart -X POST",
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a request header, as `'Name: value'`; may be repeated")
	cmd.Flags().StringVarP(&req.Method, "request", "X", http.MethodGet, "the request's `method`")
	cmd.Flags().BoolVar(&req.ClusterLocal, "cluster-local", false, "send it to the cluster-local ports")
	cmd.Flags().StringVar(&req.Gateway, "gateway", "", "send it to the Gateway `namespace/name`, at the URL's port, and not to the public ports")
	cmd.Flags().TextVar(&req.Client, "client", netip.Addr{}, "the `address` that the connection comes from, for source ranges")
	cmd.Flags().StringArrayVarP(&paths, "filename", "f", nil, "read this file, folder or - (the `path` may be repeated)")
	flags.add(cmd)
	client, output := addClient(cmd), addFormat(cmd, "text")

	ask := func() (explain.Answer, error) {
		if len(paths) == 0 {
			return client.Explain(cmd.Context(), req)
		}
		flags.question = &manifest.Question{Host: req.Host(), TokenIssuer: token.IssuerOf(req.Headers.Get("Authorization"))}
		o, err := flags.loadWhole(cmd, paths)
		if err != nil {
			return explain.Answer{}, err
		}
		defer o.stop()
		return o.explain(cmd.Context(), req)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req.URL, req.Headers = args[0], http.Header{}
		for _, header := range headers {
			name, value, found := strings.Cut(header, ":")
			if !found {
				return fmt.Errorf("-H %q: want 'Name: value'", header)
			}
			req.Headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
		answer, err := ask()
		if err != nil {
			return err
		}
		return emit(cmd, output, answer, printAnswer)
	}
	return cmd
}

func printAnswer(p *page, a explain.Answer) {
	if a.Status != 0 {
		a.Outcome = fmt.Sprintf("%d, %s", a.Status, a.Outcome)
	}
	p.field("Outcome", a.Outcome)
	p.field("Object", a.Object)
	p.field("Ingress", a.Ingress)
	p.field("Gateway", a.Gateway)
	p.field("Listener", a.Listener)
	p.field("Route", a.Route)
	p.field("Host", a.Domain)
	p.field("Path", a.Path)
	p.field("Rule", a.Rule)
	p.field("Certificate", a.Certificate)
	if !a.CertificateExpiry.IsZero() {
		p.linef("\t  for %s", cmp.Or(strings.Join(a.CertificateNames, ", "), "no host"))
		p.linef("\t  valid until %s", a.CertificateExpiry.Format(time.RFC3339))
	}
	p.field("Host becomes", a.RewriteHost)
	p.field("Path becomes", a.RewritePath)
	for _, split := range a.Splits {
		switch {
		case split.Cluster == wire.MissingCluster:
			p.linef("Split:\t%d%% gets 500, for want of a valid backend", split.Percent)
		case split.Service == "":
			p.linef("Split:\t%d%% gets 503, for want of a usable Service", split.Percent)
		case split.Gateway:
			p.linef("Split:\t%d%% back to the gateway", split.Percent)
		case split.DNS:
			p.linef("Split:\t%d%% to Service %s, found by DNS", split.Percent, split.Service)
		case split.PodsAssumed:
			p.linef("Split:\t%d%% to the pods of %s", split.Percent, split.Service)
		case len(split.Pods) == 0:
			p.linef("Split:\t%d%% to Service %s, which has no ready pod and gives 503", split.Percent, split.Service)
		default:
			p.linef("Split:\t%d%% to Service %s, pods %s", split.Percent, split.Service, strings.Join(split.Pods, ", "))
		}
		for _, name := range slices.Sorted(maps.Keys(split.Headers)) {
			p.linef("\t  sets %s: %q", name, split.Headers[name])
		}
		for _, edit := range split.Edits {
			p.linef("\t  %s", edit)
		}
	}
	for _, mirror := range a.Mirrors {
		p.field("Mirrored", mirror)
	}
	p.field("Retried", a.Retry)
	for _, policy := range a.Policies {
		p.field("Policy", policy)
	}
	for _, problem := range a.Problems {
		p.linef("Problem:\t%s: %s", problem.Reason, problem.Message)
	}
	for _, assumption := range a.Assumptions {
		p.field("Assumed", assumption)
	}
	if a.Next != nil {
		p.linef("\nThe second time through:")
		printAnswer(p, *a.Next)
	}
}

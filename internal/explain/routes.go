package explain

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/pkg/envoy"
)

// lookUp adds to a query the port that the request comes in on. The shared Gateway is the public ports, whichever port the URL has.
func (r Request) lookUp(ctx context.Context, finder Finder, target *url.URL, q snapshot.Query) (snapshot.Found, error) {
	number, _ := strconv.ParseUint(target.Port(), 10, 16) // Without one, it is the usual.
	q.Port = envoy.Port{Number: cmp.Or(uint16(number), envoy.UsualPort(target.Scheme)), TLS: target.Scheme == "https"}
	found, err := finder.Lookup(ctx, q)
	if err != nil || r.Gateway == "" {
		return found, err
	}
	var gateway types.NamespacedName
	var whole bool
	if gateway.Namespace, gateway.Name, whole = strings.Cut(strings.ToLower(strings.TrimSpace(r.Gateway)), "/"); !whole || r.ClusterLocal {
		return found, fmt.Errorf("the Gateway %q must be written as namespace/name, and has no cluster-local ports", r.Gateway)
	}
	if gatewayapi.IsShared(gateway, found.Config.Environment) {
		return found, nil
	}
	q.Gateway = owner.Gateway.Name(gateway.Namespace, gateway.Name)
	if found, err = finder.Lookup(ctx, q); err == nil && found.Port.Number == 0 {
		err = fmt.Errorf("no Gateway %s of ours serves %s on port %d", gateway, target.Scheme, q.Port.Number)
	}
	return found, err
}

// findRoute puts the first merged host that takes a request in the place of the Ingress, if any, which it would go on to.
func (a *Answer) findRoute(found *snapshot.Found, req *arrival) {
	for _, host := range found.Merged {
		r := req.firstMatch(host)
		if r == nil {
			req.fellThrough = true
			continue
		}
		found.Domain, found.Owner, found.VirtualHost = "", types.NamespacedName{}, host
		a.Domain, a.Problems = host.Domains[0], found.Problems[r.Owner]
		if l := r.Match.Listener; l != nil {
			kind, parent := owner.Split(l.Gateway)
			if a.Gateway, a.Listener = parent.String(), l.Name; kind == owner.ListenerSet {
				a.Gateway = owner.Describe(l.Gateway)
			}
		}
		if !owner.KindOf(r.Owner).HasListeners() {
			a.Route, a.Rule = owner.Describe(r.Owner), r.Name
		}
		return
	}
}

// meetsListener reports whether a request is on the port and the connection, and for a host, that a match asks for.
func (a arrival) meetsListener(m route.Match) bool {
	if (m.Public && a.local) || (m.UnservedHost && a.fellThrough) || (m.Labels > 0 && strings.Count(a.Host, ".") >= m.Labels) {
		return false
	}
	return m.Listener == nil || (!a.local && m.Listener.Port == a.port &&
		(m.ServerName == "" || hosts.Covers(m.ServerName, a.serverName)) && (m.OtherServerName == "" || !hosts.Covers(m.OtherServerName, a.serverName)))
}

// hasQuery compares the first parameter of each name as it is written, since Envoy does not decode it.
func (a arrival) hasQuery(wanted map[string]string) bool {
	_, query, _ := strings.Cut(a.Path, "?")
	first := map[string]string{}
	for _, parameter := range slices.Backward(strings.Split(query, "&")) {
		name, value, _ := strings.Cut(parameter, "=")
		first[name] = value
	}
	for name, value := range wanted {
		if first[name] != value {
			return false
		}
	}
	return true
}

// pathWith returns the request's path and query, after the matched part has been replaced by a prefix, or all of it by a path. Both may be empty.
func (a arrival) pathWith(prefix, path string, m route.Match) string {
	switch _, query, hasQuery := strings.Cut(a.Path, "?"); {
	case path != "" && hasQuery:
		return path + "?" + query
	case path != "":
		return path
	case prefix != "":
		return prefix + strings.TrimPrefix(a.Path, m.Prefix)
	default:
		return a.Path
	}
}

func (a arrival) locationOf(to envoy.Location, m route.Match) string {
	host, namesPort := cmp.Or(to.Host, a.Host), (&url.URL{Host: a.Headers[":authority"]}).Port() != ""
	if to.Port != envoy.UsualPort(cmp.Or(to.Scheme, a.port.Scheme())) || (to.Host == "" && namesPort) { // See envoy.Location.
		host = net.JoinHostPort(host, strconv.Itoa(int(to.Port)))
	}
	return cmp.Or(to.Scheme, a.Headers["x-forwarded-proto"]) + "://" + host + a.pathWith(to.Prefix, to.Path, m)
}

func mirrorsOf(forward route.Forward) (mirrors []string) {
	for _, mirror := range forward.Mirrors {
		mirrors = append(mirrors, fmt.Sprintf("%v%% to Service %s", float64(mirror.PerMillion)/10_000, mirror.Service))
	}
	return mirrors
}

func editsOf(split route.Split) (edits []string) {
	for _, name := range split.RequestEdits.Remove {
		edits = append(edits, "removes "+name)
	}
	for _, header := range split.RequestEdits.Write {
		verb := "sets"
		if header.Added {
			verb = "adds"
		}
		edits = append(edits, fmt.Sprintf("%s %s: %q", verb, header.Name, header.Value))
	}
	if names := split.ResponseEdits.Names(); len(names) > 0 {
		edits = append(edits, "changes the response's "+strings.Join(names, ", "))
	}
	return edits
}

package generator

// Every limit is far above what Serving sends. They bound what one Ingress can cost everyone else.
const (
	maxHosts = 1000
	// maxRoutes counts each split of each path once for each virtual host that has it.
	maxRoutes = 5000
	// maxRouteBytes counts paths, headers, labels and annotations in the same way.
	maxRouteBytes = 4 << 20
	// An edit of a target translates all its mappings at once, so each may inherit only so many routes.
	inheritedRoutes, inheritedPerOwnRoute = 250, 10
	maxTLSHosts                           = 2000
	maxPathBytes                          = 2048
	maxHeaders                            = 100
	maxNameBytes                          = 256
	// maxValueBytes is half of Envoy's limit, since each % is doubled.
	maxValueBytes  = 8192
	maxSecretBytes = 128 << 10
	maxProblems    = 20
)

// size is what counts against maxRoutes and maxRouteBytes.
type size struct{ routes, bytes int }

func (s size) fits() bool { return s.routes <= maxRoutes && s.bytes <= maxRouteBytes }

// times is the size once options have made copies of each route.
func (s size) times(copies int) size { return size{s.routes * copies, s.bytes * copies} }

// hasRoomFor reports whether routes of some size fit, when every one has the Ingress's policies on it, or those of a target.
func (t *translation) hasRoomFor(grown size, other *policySet) bool {
	grown.bytes += grown.routes * t.policies.bytes
	copies := max(t.copies, other.public.copies)
	if !grown.times(copies).fits() {
		return false
	}
	t.copies = copies
	return true
}

// measure sizes the routes before any is built. It stops counting once they do not fit.
func (t *translation) measure(groups []*hostGroup) (s size) {
	for _, group := range groups {
		s.bytes += t.policies.bytes
		for _, rule := range group.rules {
			for _, m := range t.policies.public.mounts { // Each has a route even if its target is missing.
				s.routes, s.bytes = s.routes+1, s.bytes+len(m.prefix)
			}
			for _, path := range t.ingress.Spec.Rules[rule.index].HTTP.Paths {
				shared := len(path.Path) + len(path.RewriteHost) + headerBytes(path.AppendHeaders)
				for name, match := range path.Headers {
					shared += len(name) + len(match.Exact) + headerOverhead
				}
				s.routes += max(1, len(path.Splits))
				s.bytes += shared * max(1, len(path.Splits))
				for _, split := range path.Splits {
					s.bytes += headerBytes(split.AppendHeaders)
				}
				if !s.fits() {
					return s
				}
			}
		}
	}
	return s
}

// withinLimits reports the first limit that the Ingress is past. Its hosts then answer 503.
func (t *translation) withinLimits() bool {
	tlsHosts := 0
	for _, entry := range t.ingress.Spec.TLS {
		tlsHosts += max(1, len(entry.Hosts))
	}
	switch built := t.size.times(t.copies); {
	case built.routes > maxRoutes:
		t.report(LimitExceeded, "the Ingress has more than %d routes, counting each split of each path for each host", maxRoutes/t.copies)
	case built.bytes > maxRouteBytes:
		t.report(LimitExceeded, "the Ingress has more than %d MiB of paths, headers and labels, counting them for each host", maxRouteBytes>>20)
	case tlsHosts > maxTLSHosts:
		t.report(LimitExceeded, "the Ingress's TLS entries list more than %d hosts", maxTLSHosts)
	default:
		return true
	}
	return false
}

// makeRoom counts a destination's paths as the Ingress's own, if they fit in each of so many virtual hosts.
func (t *translation) makeRoom(outer *path, dest *destination, virtualHosts int) bool {
	// Each of them repeats what the outer path has. And where a host's paths differ in their policies, every route has its own.
	repeated := len(outer.match.Prefix) + len(outer.rewriteHost) + dest.policies.bytes +
		headerBytes(outer.match.Headers) + headerBytes(outer.headers)
	for _, s := range outer.splits {
		repeated += headerBytes(s.Headers)
	}
	grown := size{
		routes: t.size.routes + virtualHosts*dest.size.routes,
		bytes:  t.size.bytes + virtualHosts*(dest.size.bytes+dest.size.routes*repeated),
	}
	inherited := grown.routes - t.size.routes
	if inherited > t.inheritable || !t.hasRoomFor(grown, dest.policies) {
		return false
	}
	t.size, t.inheritable = grown, t.inheritable-inherited
	return true
}

// makeRoomForRules counts the policies of a path that has its own, which puts the Ingress's on every other route too.
func (t *translation) makeRoomForRules(own *policySet, virtualHosts int) bool {
	grown := t.size.bytes + virtualHosts*own.bytes
	if !t.hasRoomFor(size{t.size.routes, grown}, own) {
		return false
	}
	t.size.bytes = grown
	return true
}

// headerOverhead keeps a great many tiny headers from being free.
const headerOverhead = 32

func headerBytes(headers map[string]string) int {
	size := 0
	for name, value := range headers {
		size += len(name) + len(value) + headerOverhead
	}
	return size
}

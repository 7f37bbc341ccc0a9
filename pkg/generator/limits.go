package generator

// Every limit is far above what Serving sends. They bound what one Ingress can cost everyone else.
const (
	maxHosts = 1000
	// maxRoutes counts each split of each path once for each virtual host that has it.
	maxRoutes = 5000
	// maxRouteBytes counts paths, headers, labels and annotations in the same way.
	maxRouteBytes = 4 << 20
	maxTLSHosts   = 2000
	maxPathBytes  = 2048
	maxHeaders    = 100
	maxNameBytes  = 256
	// maxValueBytes is half of Envoy's limit, since each % is doubled.
	maxValueBytes  = 8192
	maxSecretBytes = 128 << 10
	maxProblems    = 20
)

// withinLimits measures the routes before any is built. Past a limit, the hosts answer 503.
func (t *translation) withinLimits(groups []*hostGroup) bool {
	spec := &t.ingress.Spec
	routes, bytes, tlsHosts := 0, 0, 0
	perHost := t.publicPolicies.bytes + headerBytes(t.ingress.Labels)
	for _, group := range groups {
		bytes += perHost
		for _, rule := range group.rules {
			for _, path := range spec.Rules[rule.index].HTTP.Paths {
				routes += max(1, len(path.Splits))
				shared := len(path.Path) + len(path.RewriteHost) + headerBytes(path.AppendHeaders)
				for name, match := range path.Headers {
					shared += len(name) + len(match.Exact) + headerOverhead
				}
				bytes += shared * max(1, len(path.Splits))
				for _, split := range path.Splits {
					bytes += headerBytes(split.AppendHeaders)
				}
				if routes > maxRoutes {
					t.report(LimitExceeded, "the Ingress has more than %d routes, counting each split of each path for each host", maxRoutes)
					return false
				}
			}
		}
		if bytes > maxRouteBytes {
			t.report(LimitExceeded, "the Ingress has more than %d MiB of paths, headers and labels, counting them for each host", maxRouteBytes>>20)
			return false
		}
	}
	for _, entry := range spec.TLS {
		tlsHosts += max(1, len(entry.Hosts))
	}
	if tlsHosts > maxTLSHosts {
		t.report(LimitExceeded, "the Ingress's TLS entries list more than %d hosts", maxTLSHosts)
		return false
	}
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

package proxy_test

import (
	"testing"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/envoy"
)

func TestADomainsTableHasATwoPartScopeKey(t *testing.T) {
	for domain, want := range map[string]string{
		"a.b": "a.b", "a.b.svc.cluster.local": "a.b", "a": envoy.FallbackTable, "*": envoy.FallbackTable, "*.a.b": envoy.FallbackTable,
	} {
		table := envoy.TableFor(domain)
		if key := proxy.NewScope(table).GetKey().GetFragments(); table != want || len(key) != 2 {
			t.Errorf("%s is in %s with the key %v, want %s", domain, table, key, want)
		}
	}
}

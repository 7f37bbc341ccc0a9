package proxy_test

import (
	"testing"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/test/fixture"
)

func TestAnAuthorizerThatCannotBeNamedOrVerifiedIsNotCalled(t *testing.T) {
	for _, c := range []struct {
		host  string
		roots string
		want  bool
	}{{"auth:443", "roots", true}, {"auth:443", "", false}, {"auth", "roots", false}} {
		shared := proxy.NewShared(configured(map[string]string{"extauthz-host": c.host, "extauthz-protocol": "https"}), proxy.Trust{Remotes: c.roots})
		authorizer := shared.Clusters[len(shared.Clusters)-1]
		fixture.Equal(t, "the last cluster", authorizer.GetName(), "extAuthz")
		fixture.Equal(t, "whether "+c.host+" is called", authorizer.GetLoadAssignment() != nil, c.want)
	}
}

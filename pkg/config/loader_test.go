package config_test

import (
	"slices"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

func TestAnUnknownKeyNamesTheNearest(t *testing.T) {
	_, problems := newLoader(t, nil).Load(data{"retry-on-upstream-transient-failure": "true"}, nil)
	wantProblem(t, problems, "retry-on-upstream-transient-failure", "nearest known one is retry-on-upstream-transient-failures")
}

func TestUpstreamsMisspeltKeyIsRead(t *testing.T) {
	if !mustLoad(t, newLoader(t, nil), data{"extauthz-pack-as-byte": "true"}).Authorization.PackAsBytes {
		t.Error("extauthz-pack-as-byte was not read")
	}
}

func TestABadValueAtStartCostsOnlyItsKey(t *testing.T) {
	got, problems := newLoader(t, nil).Load(data{"stream-idle-timeout": "soon", "retry-attempts": "5"}, nil)
	same(t, "loaded", got, mustLoad(t, newLoader(t, nil), data{"retry-attempts": "5"}))
	wantProblem(t, problems, "stream-idle-timeout", `stream-idle-timeout is "soon": want a duration such as 30s or 5m; using "0s"`)
}

func TestBrokenAuthorizationRefusesRequests(t *testing.T) {
	for _, written := range []data{
		{"extauthz-host": "auth", "extauthz-failure-mode-allow": "true"},
		{"extauthz-host": "auth:80", "extauthz-protocol": "htp", "extauthz-allow-opt-out": "true"},
		{"extauthz-host": "auth:80", "extauthz-upstream-headers": "X-User;X-Email"},
	} {
		loader := newLoader(t, nil)
		for range 2 { // The first attempt must not pass for a last good value.
			got, problems := loader.Load(written, nil)
			if a := got.Authorization; !a.Enabled() || a.Host != "" || a.FailureModeAllow || a.AllowOptOut {
				t.Errorf("%v gives %+v", written, a)
			}
			wantProblem(t, problems, "extauthz-host", "requests are refused")
		}
		if mustLoad(t, loader, data{"extauthz-host": "auth:80"}).Authorization.Broken {
			t.Error("authorization stays broken once mended")
		}
	}
}

func TestABadEditKeepsTheAuthorizerButNotItsLeniency(t *testing.T) {
	loader := newLoader(t, nil)
	mustLoad(t, loader, data{"extauthz-host": "auth:80", "extauthz-failure-mode-allow": "true", "extauthz-allow-opt-out": "true"})
	got, _ := loader.Load(data{"extauthz-host": "auth:80", "extauthz-failure-mode-allow": "flase", "extauthz-allow-opt-out": "flase"}, nil)
	same(t, "after the edit", got, mustLoad(t, newLoader(t, nil), data{"extauthz-host": "auth:80"}))
}

func TestAWithdrawnValueFallsBackToTheValueBeforeAndThenTheDefault(t *testing.T) {
	const complaint = "Failed to initialize cipher suites"
	loader := newLoader(t, nil)
	mustLoad(t, loader, data{"cipher-suites": "OLD"})
	written := data{"cipher-suites": "NEW", "service-access-log-template": "%PROTOCOL%"}
	mustLoad(t, loader, written)

	for _, want := range [][]string{{"OLD"}, nil} {
		if !loader.Withdraw("cipher-suites", complaint) {
			t.Fatal("nothing was refused")
		}
		got, problems := loader.Load(written, nil)
		if !slices.Equal(got.CipherSuites, want) || got.AccessLog.Template == "" {
			t.Errorf("the ciphers are %q and the template %q, want %q and the template kept", got.CipherSuites, got.AccessLog.Template, want)
		}
		wantProblem(t, problems, "cipher-suites", complaint)
	}

	mustLoad(t, loader, data{"cipher-suites": "OTHER"})
	mustLoad(t, loader, written) // An edit earns the refused value another try.
}

func TestADefaultCannotBeWithdrawn(t *testing.T) {
	loader, written := newLoader(t, nil), data{"listen-ip-addresses": "::", "retry-attempts": "5"}
	mustLoad(t, loader, written)
	fixture.Equal(t, "a value is withdrawn", loader.Withdraw("listen-ip-addresses", "cannot bind"), true)
	got, _ := loader.Load(written, nil)
	same(t, "without it", got, mustLoad(t, newLoader(t, nil), data{"retry-attempts": "5"}))
	fixture.Equal(t, "the default is withdrawn", loader.Withdraw("listen-ip-addresses", "cannot bind"), false)
}

func TestInternalTLSComesFromConfigNetwork(t *testing.T) {
	for _, c := range []struct {
		network data
		want    bool
	}{
		{data{"system-internal-tls": "Enabled"}, true},
		{data{"internal-encryption": "true"}, true},
		{data{"internal-encryption": "true", "system-internal-tls": "Disabled"}, true},
		{data{"internal-encryption": "false", "system-internal-tls": " enabled\n", "domain-template": "{{"}, true},
		{data{"internal-encryption": "", "system-internal-tls": "Disabled"}, false},
	} {
		if got, problems := newLoader(t, nil).Load(nil, c.network); got.InternalTLS != c.want || len(problems) > 0 {
			t.Errorf("%v gives %t, %v", c.network, got.InternalTLS, problems)
		}
	}
	if _, problems := newLoader(t, nil).Load(nil, data{"system-internal-tls": "?"}); len(problems) != 1 || problems[0].ConfigMap() != "config-network" {
		t.Errorf("the problems are %v, want one in config-network", problems)
	}
}

package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kourier/kourier/pkg/config"
)

func TestVariables(t *testing.T) {
	for _, c := range []struct {
		name, value string
		holds       func(c cfg) bool
	}{
		{"SYSTEM_NAMESPACE", "ns", func(c cfg) bool { return c.GatewayNamespace == "ns" && c.LocalCertificate.Namespace == "ns" }},
		{"KOURIER_GATEWAY_NAMESPACE", " ns\n", func(c cfg) bool { return c.GatewayHost(config.PublicService) == "kourier.ns.svc.cluster.local" }},
		{"KOURIER_INGRESS_CLASS", "second", func(c cfg) bool { return c.IngressClass == "second" }},
		{"KOURIER_XDS_TLS_DIR", "/tls", func(c cfg) bool { return c.XDSTLSDir == "/tls" }},
		{"KOURIER_HTTPOPTION_DISABLED", "", func(c cfg) bool { return c.NeverRedirect }},
		{"PROBE_MAX_RETRY_DELAY_SECONDS", "30", func(c cfg) bool { return c.MaxProbeDelay == 30*time.Second }},
		{"CERTS_SECRET_NAME", "tls", func(c cfg) bool { return c.PublicCertificate.String() == "knative-serving/tls" }},
		{"CERTS_SECRET_NAMESPACE", "ns", func(c cfg) bool { return c.PublicCertificate.Namespace == "ns" }},
	} {
		if c.holds(mustLoad(t, newLoader(t, nil), nil)) || !c.holds(mustLoad(t, newLoader(t, data{c.name: c.value}), nil)) {
			t.Errorf("%s=%q does not make the difference that it should", c.name, c.value)
		}
	}
}

func TestABadProbeDelayNamesItsVariable(t *testing.T) {
	const name = "PROBE_MAX_RETRY_DELAY_SECONDS"
	if _, err := config.NewEnvironment(data{name: "soon"}.lookup); err == nil || !strings.Contains(err.Error(), name) {
		t.Errorf("the error is %v", err)
	}
}

func TestTheConfigMapWinsOverTheCertificateVariables(t *testing.T) {
	loader := newLoader(t, data{"CERTS_SECRET_NAME": "old", "CERTS_SECRET_NAMESPACE": "ns"})
	if got := mustLoad(t, loader, data{"certs-secret-name": "new"}).PublicCertificate.String(); got != "ns/new" {
		t.Errorf("the certificate is %s, want ns/new", got)
	}
}

func TestAuthorizationVariablesWinOnlyWithTheirHost(t *testing.T) {
	variables := data{
		"KOURIER_EXTAUTHZ_PROTOCOL": "https", "KOURIER_EXTAUTHZ_FAILUREMODEALLOW": "true", "KOURIER_EXTAUTHZ_MAXREQUESTBYTES": "0",
		"KOURIER_EXTAUTHZ_TIMEOUT": "500", "KOURIER_EXTAUTHZ_PATHPREFIX": "check", "KOURIER_EXTAUTHZ_PACKASBYTES": "true",
	}
	written := data{"extauthz-host": "other:1", "extauthz-timeout": "1"}
	same(t, "without the host", mustLoad(t, newLoader(t, variables), written), mustLoad(t, newLoader(t, nil), written))

	variables["KOURIER_EXTAUTHZ_HOST"] = "auth:9000"
	loader := newLoader(t, variables)
	got, want := mustLoad(t, loader, written), mustLoad(t, newLoader(t, nil), nil)
	want.Environment = got.Environment
	for _, key := range config.Keys() {
		if key.Variable != "" {
			keyCases[key.Name].effect(&want)
		}
	}
	same(t, "with the host", got, want)
}

func TestABadVariableIsNamedInItsProblem(t *testing.T) {
	_, problems := newLoader(t, data{"KOURIER_EXTAUTHZ_HOST": "auth"}).Load(nil, nil)
	wantProblem(t, problems, "extauthz-host", `KOURIER_EXTAUTHZ_HOST is "auth"`)
}

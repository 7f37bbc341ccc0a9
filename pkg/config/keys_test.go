package config_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/pkg/config"
)

type cfg = config.Config

// keyCases has, for each key, a value that is not its default, the change that it makes, and a bad value if any is.
var keyCases = map[string]struct {
	good   string
	effect func(c *cfg)
	bad    string
}{
	"retry-on-upstream-transient-failures": {"true", func(c *cfg) { c.Retry.Enabled = true }, "maybe"},
	"retry-on-knative-proxy-errors":        {"true", func(c *cfg) { c.Retry.KnativeProxyErrors = true }, "502"},
	"retry-attempts":                       {"10", func(c *cfg) { c.Retry.Attempts = 10 }, "0"},
	"retry-max-body-bytes":                 {"4Mi", func(c *cfg) { c.Retry.MaxBodyBytes = 4 << 20 }, "2Gi"},
	"retry-non-idempotent-requests":        {"false", func(c *cfg) { c.Retry.NonIdempotent = false }, "2"},
	"enable-service-access-logging":        {"false", func(c *cfg) { c.AccessLog.Enabled = false }, "nope"},
	"service-access-log-format":            {"JSON", func(c *cfg) { c.AccessLog.JSON = true }, "xml"},
	"service-access-log-template":          {" %PROTOCOL%\n", func(c *cfg) { c.AccessLog.Template = " %PROTOCOL%\n" }, "\xff"},
	"service-access-log-errors-only":       {"true", func(c *cfg) { c.AccessLog.ErrorsOnly = true }, "only"},
	"count-failed-requests":                {"false", func(c *cfg) { c.CountFailures = false }, "some"},
	"listen-ip-addresses":                  {"::", func(c *cfg) { c.ListenAddresses = []netip.Addr{netip.IPv6Unspecified()} }, "0.0.0.0, localhost"},
	"xds-allow-source-ranges":              {"127.0.0.6", func(c *cfg) { c.GatewayRanges = []netip.Prefix{netip.MustParsePrefix("127.0.0.6/32")} }, "mesh"},
	"enable-proxy-protocol":                {"true", func(c *cfg) { c.ProxyProtocol = true }, "v2"},
	"enable-gateway-api":                   {"true", func(c *cfg) { c.GatewayAPI = true }, "v1"},
	"trust-proxies-at-own-addresses":       {"true", func(c *cfg) { c.ProxiedGateways = true }, "1.2.3.4"},
	"enable-ingress":                       {"true", func(c *cfg) { c.KubernetesIngresses = true }, "nginx"},
	"hostless-ingress-namespaces":          {"Edge, ops", func(c *cfg) { c.HostlessNamespaces = []string{"edge", "ops"} }, "*"},
	"trust-private-source-ranges":          {"true", func(c *cfg) { c.TrustPrivateRanges = true }, "10.0.0.0/8"},
	"use-remote-address":                   {"true", func(c *cfg) { c.UseRemoteAddress = true }, "tru"},
	"trusted-hops-count":                   {"2", func(c *cfg) { c.TrustedHops = 2 }, "-1"},
	"stream-idle-timeout":                  {"5m", func(c *cfg) { c.StreamIdleTimeout = 5 * time.Minute }, "30"},
	"request-headers-timeout":              {"1m", func(c *cfg) { c.Limits.RequestHeadersTimeout = time.Minute }, "0s"},
	"backend-idle-timeout":                 {"5m", func(c *cfg) { c.Limits.BackendIdleTimeout = 5 * time.Minute }, "0s"},
	"connection-idle-timeout":              {"2h", func(c *cfg) { c.Limits.ConnectionIdleTimeout = 2 * time.Hour }, "25h"},
	"backend-silence-timeout":              {"30s", func(c *cfg) { c.Limits.BackendSilenceTimeout = 30 * time.Second }, "30ms"},
	"max-requests-per-service":             {"50", func(c *cfg) { c.Limits.RequestsPerService = 50 }, "0"},
	"max-http2-streams":                    {"1000", func(c *cfg) { c.Limits.HTTP2Streams = 1000 }, "0"},
	"max-header-bytes":                     {"1 MiB", func(c *cfg) { c.Limits.HeaderBytes = 1 << 20 }, "96"},
	"connection-buffer-bytes":              {"32768", func(c *cfg) { c.Limits.ConnectionBufferBytes = 32 << 10 }, "1Gi"},
	"http2-window-bytes":                   {"16Mi", func(c *cfg) { c.Limits.HTTP2WindowBytes = 16 << 20 }, "63Ki"},
	"backend-http2-window-bytes":           {"64Ki", func(c *cfg) { c.Limits.BackendHTTP2WindowBytes = 64 << 10 }, "17Mi"},
	"path-normalization":                   {"off", func(c *cfg) { c.NormalizePaths = false }, "merge"},
	"drop-headers-with-underscores":        {"true", func(c *cfg) { c.DropUnderscoreHeaders = true }, "all"},
	"disable-envoy-server-header":          {"true", func(c *cfg) { c.HideServerHeader = true }, "hide"},
	"certs-secret-name":                    {"tls", func(c *cfg) { c.PublicCertificate.Name = "tls" }, "ns/tls"},
	"certs-secret-namespace":               {"ns", func(c *cfg) { c.PublicCertificate.Namespace = "ns" }, "a b"},
	"cluster-cert-secret":                  {"tls", func(c *cfg) { c.LocalCertificate.Name = "tls" }, "a_b"},
	"certificate-slots":                    {"2000", func(c *cfg) { c.CertificateSlots = 2000 }, "100001"},
	"cipher-suites":                        {"a-b, [C|D]", func(c *cfg) { c.CipherSuites = []string{"A-B", "[C|D]"} }, strings.Repeat("A", 1<<15)},
	"enable-cryptomb":                      {"true", func(c *cfg) { c.CryptoMB = true }, "avx"},
	"extauthz-host":                        {"auth:9000", func(c *cfg) { c.Authorization.Host, c.Authorization.Port = "auth", 9000 }, "auth"},
	"extauthz-protocol":                    {"https", func(c *cfg) { c.Authorization.GRPC, c.Authorization.TLS = false, true }, "tcp"},
	"extauthz-failure-mode-allow":          {"true", func(c *cfg) { c.Authorization.FailureModeAllow = true }, ""},
	"extauthz-max-request-body-bytes":      {"0", func(c *cfg) { c.Authorization.MaxBodyBytes = 0 }, "1e999999999"},
	"extauthz-timeout":                     {"500", func(c *cfg) { c.Authorization.Timeout = 500 * time.Millisecond }, "-1"},
	"extauthz-path-prefix":                 {"check", func(c *cfg) { c.Authorization.Path = "/check" }, "/a b"},
	"extauthz-pack-as-bytes":               {"true", func(c *cfg) { c.Authorization.PackAsBytes = true }, "bytes"},
	"extauthz-request-headers":             {"Cookie, X-A", func(c *cfg) { c.Authorization.RequestHeaders = []string{"Cookie", "X-A"} }, "a:b"},
	"extauthz-upstream-headers":            {"X-User", func(c *cfg) { c.Authorization.UpstreamHeaders = []string{"x-user"} }, "X-Kourier-Role"},
	"extauthz-allow-opt-out":               {"true", func(c *cfg) { c.Authorization.AllowOptOut = true }, ""},
	"jwt-issuers": {"- {name: a, issuer: b, jwks-uri: 'https://c/d'}", func(c *cfg) {
		c.Issuers = []config.Issuer{{Issuer: token.Issuer{Name: "a", ID: "b"}, KeysURL: "https://c/d", Refresh: 15 * time.Second}}
	}, "name: a"},
	"policy-defaults":       {"- set: {a: b}", func(c *cfg) { c.PolicyDefaults = []config.PolicyDefault{{Set: data{"a": "b"}}} }, "- ["},
	"tracing-protocol":      {"http/protobuf", func(c *cfg) { c.Tracing.GRPC = false }, "zipkin"},
	"tracing-endpoint":      {"otel:1", func(c *cfg) { c.Tracing.Host, c.Tracing.Port, c.Tracing.Path = "otel", 1, "/v1/traces" }, "ftp://otel"},
	"tracing-sampling-rate": {"0.25", func(c *cfg) { c.Tracing.SamplingRate = 0.25 }, "NaN"},
	"tracing-service-name":  {"edge", func(c *cfg) { c.Tracing.ServiceName = "edge" }, "\xff"},
}

func same(t *testing.T, when string, got, want cfg) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", when, got, want)
	}
}

func TestEveryKey(t *testing.T) {
	for _, key := range config.Keys() {
		t.Run(key.Name, func(t *testing.T) {
			c, covered := keyCases[key.Name]
			if !covered {
				t.Fatal("keyCases lacks the key")
			}
			loader := newLoader(t, nil)
			defaults := mustLoad(t, loader, nil)
			want := defaults
			c.effect(&want)
			same(t, "with a good value", mustLoad(t, loader, data{key.Name: c.good}), want)
			if c.bad != "" {
				got, problems := loader.Load(data{key.Name: c.bad}, nil)
				same(t, "with a bad value after a good one", got, want)
				wantProblem(t, problems, key.Name, key.Name+" is ")
			}
			same(t, "with an empty value", mustLoad(t, loader, data{key.Name: " "}), defaults)
		})
	}
}

func TestDefaultsAreTheContracts(t *testing.T) {
	got := mustLoad(t, newLoader(t, nil), data{"_example": "enable-cryptomb: true"})
	want := cfg{
		Environment:     got.Environment,
		Retry:           config.Retry{NonIdempotent: true, Attempts: 3, MaxBodyBytes: 1 << 20},
		AccessLog:       config.AccessLog{Enabled: true},
		CountFailures:   true,
		Authorization:   config.Authorization{Server: config.Server{GRPC: true}, MaxBodyBytes: 8192, Timeout: 2 * time.Second},
		Tracing:         config.Tracing{Server: config.Server{GRPC: true}, SamplingRate: 1, ServiceName: "kourier-knative"},
		ListenAddresses: []netip.Addr{netip.IPv4Unspecified()},
		NormalizePaths:  true,
		Limits: config.Limits{
			RequestsPerService: 10_000, HTTP2Streams: 250, HeaderBytes: 128 << 10,
			ConnectionBufferBytes: 128 << 10, HTTP2WindowBytes: 1 << 20, BackendHTTP2WindowBytes: 512 << 10,
			RequestHeadersTimeout: 30 * time.Second, ConnectionIdleTimeout: time.Hour, BackendIdleTimeout: time.Minute,
		},
	}
	want.PublicCertificate.Namespace, want.LocalCertificate.Namespace = "knative-serving", "knative-serving"
	same(t, "with no keys", got, want)
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for key, spellings := range map[string][]string{
		"enable-proxy-protocol":           {"true", "True", " TRUE\n", "yes", "on", "1", "Enabled"},
		"enable-service-access-logging":   {"false", "No", "off", "0", "disabled"},
		"stream-idle-timeout":             {"90s", "1m30s", "1.5m", "90 S"},
		"extauthz-timeout":                {"1500", "1500ms", "1.5s"},
		"retry-max-body-bytes":            {"1572864", "1536Ki", "1536 KiB", "1.5Mi", "1.5 MiB"},
		"extauthz-max-request-body-bytes": {"64000", "64k", "64kB", "64KB", "64 K"},
		"listen-ip-addresses":             {"0.0.0.0,::", "0.0.0.0, [::],", "0.0.0.0\n::\n::"},
		"extauthz-host":                   {"auth.ns:80", " Auth.NS:80 "},
		"tracing-endpoint":                {"otel:4317", "otel", "http://otel:4317/", "HTTP://OTEL"},
	} {
		want := mustLoad(t, newLoader(t, nil), data{key: spellings[0]})
		for _, spelling := range spellings[1:] {
			t.Run(fmt.Sprintf("%s=%s", key, spelling), func(t *testing.T) {
				same(t, "read", mustLoad(t, newLoader(t, nil), data{strings.ToUpper(key): spelling}), want)
			})
		}
	}
}

func TestTracingEndpointsDefaultTheirPortAndPath(t *testing.T) {
	for endpoint, want := range map[string]config.Server{
		"otel":               {Host: "otel", Port: 4318, Path: "/v1/traces"},
		"https://otel/spans": {Host: "otel", Port: 443, Path: "/spans", TLS: true},
		"[::1]:5":            {Host: "::1", Port: 5, Path: "/v1/traces"},
	} {
		if got := mustLoad(t, newLoader(t, nil), data{"tracing-protocol": "http/protobuf", "tracing-endpoint": endpoint}).Tracing.Server; got != want {
			t.Errorf("%s gives %+v, want %+v", endpoint, got, want)
		}
	}
}

package generator_test

import (
	"fmt"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/internal/problem"
)

func TestSpellingsOfOneValueGiveTheSameHost(t *testing.T) {
	for name, groups := range map[string][][]string{
		"timeout":          {{"90", "1m30s", "1.5 M"}, {"", "0", "0s", "None"}},
		"max-request-body": {{"1048576", "1Mi", "1 mib"}, {"10000000", "10m", "10MB"}, {"2000", "2k", "2KB"}, {"", "0", "none"}},
		"compression":      {{"gzip", "GZIP"}, {"", "none"}},
		"redirect-to":      {{"https://a.test/b", "HTTPS://A.test./b/"}, {"http://[::1]:81", "http://[::1]:81/"}, {"", "none"}},
		"response-headers": {{"a: 1\nb:", "A : 1 \r\n\r\n B: \r\n", "a:\na:1\nb:"}, {"", "none"}},
	} {
		without, _ := withAnnotations(t, nil, nil)
		for _, spellings := range groups {
			want, _ := withAnnotations(t, nil, pairs{name: spellings[0]})
			equal(t, name+": "+spellings[0]+" changes the host", !proto.Equal(want, without), spellings[0] != "")
			for _, spelling := range spellings {
				got, problems := withAnnotations(t, nil, pairs{name: spelling})
				wantProblem(t, problems, "", "")
				equal(t, fmt.Sprintf("%s: %q is %q", name, spelling, spellings[0]), proto.Equal(got, want), true)
			}
		}
	}
}

func TestABadValueSaysWhatIsWrong(t *testing.T) {
	without, _ := withAnnotations(t, nil, nil)
	for _, c := range [][3]string{
		{"timeout", "-1s", "such as 30s"},
		{"timeout", "10us", "at least 1ms"},
		{"max-request-body", "2Ti", "from 0 to 1Ti"},
		{"max-request-body", "1e9", "such as 65536"},
		{"compression", "br", "want gzip"},
		{"redirect-to", "example.com", "such as https://example.com"},
		{"redirect-to", "ftp://example.com", "such as https://example.com"},
		{"redirect-to", "https://example.com/?a", "no user, query or fragment"},
		{"redirect-to", "https://ann@example.com", "no user, query or fragment"},
		{"redirect-to", "https://*.example.com", "not a DNS name"},
		{"redirect-to", "https://example.com:70000", "not a port"},
		{"redirect-to", "https://example.com/" + strings.Repeat("a", 500), "512 bytes"},
		{"response-headers", "X-Frame-Options DENY", "not a line such as"},
		{"response-headers", ":status: 200", "not a line such as"},
		{"response-headers", "A: b\rc", "control character"},
		{"response-headers", "Transfer-Encoding:", "how the response is sent"},
		{"response-headers", "K-Network-Hash: 1", "probes"},
		{"response-headers", "X-Envoy-Overloaded: true", "belongs to the gateway"},
		{"response-headers", "Strict-Transport-Security: " + strings.Repeat("a", 257), "256 bytes"},
		{"cors-allow-origins", "https://*." + strings.Repeat("a", 71), "80 bytes"},
	} {
		got, problems := withAnnotations(t, nil, pairs{c[0]: c[1]})
		wantProblem(t, problems, problem.InvalidAnnotation, c[2])
		got.Routes = got.Routes[1:] // A route for probes tells of the problem.
		equal(t, c[0]+": "+c[1]+" changes nothing", proto.Equal(got, without), true)
	}
}

func TestABadItemCostsOnlyItself(t *testing.T) {
	origins := func(host *routev3.VirtualHost) int {
		return len(filterSettings[*corsv3.CorsPolicy](host).GetAllowOriginStringMatch())
	}
	host, problems := withAnnotations(t, nil, pairs{"cors-allow-origins": "https://a.test, b.test, https://*.c.test"})
	wantProblem(t, problems, problem.InvalidAnnotation, `"b.test" is not an origin`)
	equal(t, "origins", origins(host), 2)

	host, problems = withAnnotations(t, nil, pairs{"cors-allow-origins": strings.Repeat("https://*.a.test,", 21) + "https://a.test"})
	wantProblem(t, problems, problem.InvalidAnnotation, "limit of 20")
	equal(t, "origins", origins(host), 21)

	host, problems = withAnnotations(t, nil, pairs{"response-headers": strings.Repeat("A: 1\n", 101)})
	wantProblem(t, problems, problem.InvalidAnnotation, "more than 100 lines")
	equal(t, "headers", len(host.GetResponseHeadersToAdd()), 100)

	host, problems = withAnnotations(t, nil, pairs{"response-headers": "Server:\nA:"})
	wantProblem(t, problems, problem.AnnotationIgnored, "disable-envoy-server-header")
	equal(t, "removed headers", host.GetResponseHeadersToRemove(), []string{"a"})
}

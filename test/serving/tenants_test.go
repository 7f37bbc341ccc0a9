package serving

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

// awaitDescribed waits for kubectl describe to show an Event of Kourier's on an object, such as ksvc/shop.
func (s *serving) awaitDescribed(object, event, message string) {
	s.t.Helper()
	line := regexp.MustCompile(strings.ReplaceAll(event, " ", " +") + ` .* net-kourier-controller .*` + regexp.QuoteMeta(message))
	fixture.Eventually(s.t, func() error {
		described, err := kubectlOutput("describe", "--namespace", string(s.Namespace), object)
		if err == nil && !line.MatchString(described) {
			return fmt.Errorf("no line matches %s:\n%s", line, described)
		}
		return err
	})
}

func TestTenantsSeeWarningsOnTheirOwnObjects(t *testing.T) {
	s := shareServing(t, nil)
	host := s.mappedHost("shop")
	s.deploy(service{Name: "shop", Annotations: policies(settings{"paths": "/api=api"})})
	s.awaitDescribed("ksvc/shop", "Warning PathTargetMissing", "/api")
	s.deploy(service{Name: "api"})
	s.awaitDescribed("ksvc/shop", "Normal ProblemResolved", `the Knative Service "api" does not exist`)

	s.Apply(s.Secret("shop", fixture.NewCertificate("elsewhere.test")))
	s.mapDomain(domainMapping{Host: host, Service: "shop", Secret: "shop"})
	s.awaitDescribed("domainmapping/"+host, "Warning CertificateMismatch", "it is for elsewhere.test")

	pattern := string(s.Namespace)[:2] + "*"
	s.Configure(settings{"policy-defaults": "- {namespaces: [" + pattern + "], enforced: true, set: {allow-source-ranges: 192.0.2.0/24}}"})
	for _, object := range []string{"ksvc/api", "domainmapping/" + host} {
		s.awaitDescribed(object, "Normal PolicyEnforced", `enforces allow-source-ranges: "192.0.2.0/24"`)
	}
	s.onEachGateway(func(_ *testing.T, g gateway) { g.Await(request{Host: s.Host("api")}, http.StatusForbidden) })
}

func TestExplainForeseesWhatServingMakes(t *testing.T) {
	s := shareServing(t, nil)
	host := s.mappedHost("shop")
	written := []object{
		s.serviceObject(service{
			Name: "api", H2C: true, Labels: map[string]string{"networking.knative.dev/visibility": "cluster-local"},
			Annotations: policies(settings{"allow-source-ranges": "192.0.2.0/24", "grpc-web": "true"}),
		}),
		s.serviceObject(service{
			Name: "shop", Annotations: policies(settings{"paths": "/api=api", "timeout": "9s"}), Traffic: []target{{Revision: "shop-00001", Tag: "blue", Percent: 100}},
		}),
		s.mappingObject(domainMapping{Host: host, Service: "shop", Annotations: policies(settings{"rate-limit": "5/s"})}),
	}
	for i, o := range written {
		s.applyAndAwait(o)
		delete(written[i].Metadata.Annotations, "networking.knative.dev/ingress.class") // Files are read for the usual class.
	}
	file := filepath.Join(t.TempDir(), "git.json")
	fixture.NoError(t, os.WriteFile(file, fixture.Must(json.Marshal(written)), 0o600))

	explain := func(args ...string) string {
		var answer struct {
			Status                                int
			Outcome, Ingress, Domain, RewriteHost string
			Policies, Problems                    []json.RawMessage
			Splits                                []struct {
				Percent int
				Cluster string
				Headers map[string]string
			}
		}
		output, err := s.Controller.Kourier(append([]string{"explain", "-o", "json"}, args...)...)
		fixture.NoError(t, err)
		fixture.NoError(t, json.Unmarshal([]byte(output), &answer))
		return strings.ReplaceAll(string(fixture.Must(json.Marshal(answer))), "-latest", "-00001")
	}
	for _, args := range [][]string{
		{s.Host("shop")}, {s.Host("blue-shop")}, {host}, {host + "/api", "--client", "192.0.2.1"}, {host + "/api", "--client", "198.51.100.1"},
		{s.LocalHost("api")}, {s.LocalHost("api"), "--cluster-local"}, {"blue-shop." + string(s.Namespace), "--cluster-local"},
	} {
		fixture.Equal(t, fmt.Sprint("the answer from files to ", args), explain(slices.Concat(args, []string{"-f", file})...), explain(args...))
	}
}

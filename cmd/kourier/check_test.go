package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
)

// servingObject returns an object of Serving's in the namespace shop. Short names in its annotations start with a tilde.
func servingObject(kind, name, annotations, spec string) string {
	return strings.ReplaceAll(fmt.Sprintf("---\napiVersion: serving.knative.dev/v1\nkind: %s\nmetadata: {name: %s, namespace: shop, annotations: {%s}}\nspec: {%s}\n",
		kind, name, annotations, spec), "~", "kourier.knative.dev/")
}

func knativeServing(config string) string {
	return "---\n{apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing, metadata: {name: main, namespace: serving}, spec: {version: '1.21', config: {" + config + "}}}\n"
}

func kourierConfig(data string) string {
	return configMap("config-kourier", data)
}

// expectProblems checks some objects, and wants one problem for each text.
func expectProblems(t *testing.T, objects string, problems ...string) {
	t.Helper()
	out, err := run(t, objects, "check", "-")
	expect(t, out, append(problems, fmt.Sprintf("Problems: %d.", len(problems)))...)
	if errors.Is(err, errReported) != (len(problems) > 0) {
		t.Errorf("the error is %v after:\n%s", err, out)
	}
}

func TestCheckReadsTheAnnotationsOfServingsObjects(t *testing.T) {
	const (
		pod     = "template: {metadata: {annotations: {autoscaling.knative.dev/min-scale: '1'}}, spec: {containers: [{image: app}]}}, traffic: [{percent: 100}]"
		toApp   = "ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: app}"
		toPlain = "ref: {apiVersion: v1, kind: Service, name: app}"
	)
	for name, c := range map[string]struct {
		objects  string
		problems []string
	}{
		"a good Service": {servingObject("Service", "app", "~rate-limit: 10/s, ~grpc-web: 'true', ~paths: /api=api, note: x", pod), nil},
		"a Service": {servingObject("Service", "app", "~rate-limit: lots", pod),
			[]string{`standard input:2: Knative Service shop/app: InvalidAnnotation: annotation kourier.knative.dev/rate-limit is "lots"`}},
		"a Route":               {servingObject("Route", "app", "~timeot: 1s", ""), []string{"Route shop/app: AnnotationIgnored"}},
		"a DomainMapping":       {servingObject("DomainMapping", "a.test", "~allow-source-ranges: 10/8", toApp), []string{"DomainMapping shop/a.test: InvalidAnnotation"}},
		"a placeholder name":    {servingObject("Service", "'${NAME}'", "~timeout: soon", pod), []string{"shop/${NAME}: InvalidAnnotation"}},
		"two of one name":       {servingObject("Service", "app", "", pod) + servingObject("Service", "app", "~timeout: soon", pod), []string{"standard input:7: Knative Service"}},
		"claims with no issuer": {servingObject("Service", "app", "~jwt-claims: a=b", pod), []string{"jwt-claims needs kourier.knative.dev/jwt-issuer"}},
		"the target's issuer":   {servingObject("DomainMapping", "a.test", "~jwt-claims: a=b", toApp) + servingObject("Service", "app", "~jwt-issuer: a", pod), nil},
		"an unseen target":      {servingObject("DomainMapping", "a.test", "~jwt-claims: a=b", toApp), nil},
		"an open target":        {servingObject("DomainMapping", "a.test", "~jwt-claims: a=b", toApp) + servingObject("Service", "app", "", pod), []string{"a.test: InvalidAnnotation"}},
		"a plain target":        {servingObject("DomainMapping", "a.test", "~jwt-claims: a=b", toPlain), []string{"a.test: InvalidAnnotation"}},
		"another issuer": {servingObject("DomainMapping", "a.test", "~jwt-issuer: b", toApp) + servingObject("Route", "app", "~jwt-issuer: a", ""),
			[]string{"names none of the issuers that the target accepts"}},
		"a URL for an issuer": {servingObject("Service", "app", "~jwt-issuer: 'https://login.test'", pod), []string{"shop/app: InvalidAnnotation"}},
		"a misspelt field":    {strings.Replace(servingObject("Service", "app", "~timeout: 1s", pod), "annotations", "anotations", 1), []string{`does nothing in "metadata.anotations"`}},
		"a label":             {strings.Replace(servingObject("Service", "app", "~timeout: 1s", pod), "annotations", "labels", 1), []string{`does nothing in "metadata.labels"`}},
		"the wrong depth": {servingObject("Service", "app", "", "template: {spec: {annotations: {~timeout: 1s}}}"),
			[]string{`standard input:5: Knative Service shop/app: AnnotationIgnored: annotation "kourier.knative.dev/timeout" does nothing in "spec.template.spec.annotations"`}},
		"merged annotations": {servingObject("Service", "app", "<<: [{~timeout: 1s}]", pod), nil},
		"a misspelt kind":    {servingObject("Servce", "app", "", pod), []string{"the nearest known one is Service of serving.knative.dev"}},
		"a list for a text":  {servingObject("Service", "app", "~allow-source-ranges: [10.0.0.0/8]", pod), []string{`allow-source-ranges" must be text`}},
		"a list for a name":  {servingObject("Service", "[app]", "", pod), []string{"Knative Service: InvalidFile"}},
	} {
		t.Run(name, func(t *testing.T) { expectProblems(t, c.objects, c.problems...) })
	}
}

func TestOnlyCheckFailsForAnUnreadableKnativeObject(t *testing.T) {
	for _, objects := range []string{servingObject("Service", "[app]", "", ""), servingObject("Servce", "app", "", ""), knativeServing("kourier: [a]")} {
		expect(t, fixture.Must(run(t, objects, "explain", "hello.example.com", "-f", examples+"/hello.yaml", "-f", "-")), "Outcome: forwarded")
	}
}

func TestCheckOfKnativesObjectsNeedsNoDefaultCertificate(t *testing.T) {
	const settings = "certs-secret-name: own, cluster-cert-secret: own"
	expectProblems(t, knativeServing("kourier: {"+settings+"}"))
	service := servingObject("Service", "app", "", "") + kourierConfig(settings)
	expectProblems(t, service)
	expectProblems(t, service+"---\n{apiVersion: v1, kind: Secret, metadata: {name: own, namespace: knative-serving}, stringData: {tls.crt: x, tls.key: x}}",
		"InvalidSetting: certs-secret-name", "InvalidSetting: cluster-cert-secret")
}

func TestCheckHoldsAServiceToTheSettingsOnlyIfTheyAreGiven(t *testing.T) {
	service := servingObject("Service", "app", "~jwt-issuer: Login, ~response-headers: 'Server: shop', ~timeout: 1h", "")
	expectProblems(t, service)
	const settings = `policy-defaults: "- {selector: serving.knative.dev/service=app, enforced: true, set: {timeout: '1m # a private note'}}"`
	for _, given := range []string{kourierConfig(settings), knativeServing("kourier: {" + settings + "}")} {
		expectProblems(t, service+given, `no issuer with the name "login"`, "cannot change Server", `policy-defaults entry 1 enforces "1m"`)
	}
}

func TestCheckWarnsOfAPolicyInARevisionsTemplate(t *testing.T) {
	const template = "template: {metadata: {annotations: {~allow-source-ranges: 10.0.0.0/8, autoscaling.knative.dev/target: '5'}}}"
	const warning = `AnnotationIgnored: annotation "kourier.knative.dev/allow-source-ranges" does nothing in spec.template; move it to `
	expectProblems(t, servingObject("Service", "app", "", template)+servingObject("Configuration", "app", "", template),
		"Knative Service shop/app: "+warning+"this Service's own metadata", "Configuration shop/app: "+warning+"the metadata of the Route")
}

func TestCheckReadsTheSettingsOfAKnativeServing(t *testing.T) {
	const place = "standard input:2: KnativeServing serving/main: InvalidSetting: "
	expectProblems(t, knativeServing("kourier: {retry-attempts: '5'}, autoscaler: {anything: goes}"))
	expectProblems(t, knativeServing("kourier: {retry-attempts: many}, network: {system-internal-tls: maybe}"), place+"retry-attempts", place+"system-internal-tls")
	expectProblems(t, knativeServing("config-kourier: {Retry-Attempts: many, trusted-hops-count: '1'}")+kourierConfig("trusted-hops-count: few, stream-idle-timeout: never"),
		place+"retry-attempts", "standard input:4: ConfigMap knative-serving/config-kourier: InvalidSetting: stream-idle-timeout")
	expectProblems(t, knativeServing("kourier: {retry-attempts: unused}, config-kourier: {trusted-hops-count: '1'}"))
	expectProblems(t, knativeServing("")+knativeServing(""), "standard input:4: KnativeServing serving/main: Duplicate")

	retries := knativeServing("kourier: {retry-on-upstream-transient-failures: true}")
	expect(t, fixture.Must(run(t, retries, "explain", "hello.example.com", "-f", examples+"/hello.yaml", "-f", "-")), "Retried: up to 3 times")
}

func TestCheckRefusesInputWithNoObject(t *testing.T) {
	const emptyList = "apiVersion: v1\nitems: []\nkind: List\n"
	for _, c := range []struct {
		text                string
		alone, besideOthers bool
	}{
		{"", false, false}, {emptyList, false, false}, {"# nothing\n---\n", false, true}, {"replicas: 2", false, true},
		{"{apiVersion: v1, kind: SecretList, items: []}", false, false}, {servingObject("Route", "own", "", ""), true, true},
	} {
		file := filepath.Join(t.TempDir(), "dump.yaml")
		fixture.NoError(t, os.WriteFile(file, []byte(c.text), 0o600))
		passes := func(want bool, paths ...string) {
			t.Helper()
			if _, err := run(t, c.text, append([]string{"check"}, paths...)...); (err == nil) != want || (err != nil && !strings.Contains(err.Error(), "no Kubernetes object")) {
				t.Errorf("%q as %q gives %v", c.text, paths, err)
			}
		}
		passes(c.alone, "-")
		passes(c.alone, "-", examples)
		passes(c.alone, file)
		passes(c.alone, filepath.Dir(file))
		passes(c.besideOthers, file, examples)
		passes(true, filepath.Dir(file), examples)
	}
}

func TestCheckAndExplainNameAFaultyDefaultCertificate(t *testing.T) {
	certificate := fixture.NewCertificateValid(time.Unix(0, 0), time.Unix(60, 0), "elsewhere.test")
	objects := string(fixture.Must(os.ReadFile(examples+"/hello.yaml"))) + kourierConfig("certs-secret-name: own") +
		fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: own, namespace: knative-serving}, stringData: {tls.crt: %q, tls.key: %q}}", certificate.PEM, certificate.KeyPEM)
	problems := []string{
		`CertificateExpired: the certificate in Secret "knative-serving/own" expired at 1970-01-01T00:01:00Z`,
		`CertificateMismatch: the certificate in Secret "knative-serving/own" is not for hello.example.com: it is for elsewhere.test`,
	}
	expectProblems(t, objects, problems...)
	expect(t, fixture.Must(run(t, objects, "explain", "https://hello.example.com", "-f", "-")),
		append(problems, "Outcome: forwarded", "Certificate: knative-serving/own for elsewhere.test valid until 1970-01-01T00:01:00Z")...)
}

func TestCheckWarnsOfAHiddenPathAndASecondCertificate(t *testing.T) {
	const ingress = `{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress, metadata: {name: shop}, spec: {
  tls: [{hosts: [shop.test], secretName: rsa}, {hosts: [shop.test], secretName: ecdsa}],
  rules: [{hosts: [shop.test], http: {paths: [{splits: &to [{serviceName: hello-00001, servicePort: 80}]}, {path: /api, splits: *to}]}}]}}`
	out, _ := run(t, ingress, "check", "-", examples+"/hello.yaml")
	expect(t, out, `PathIgnored: rules[0].http.paths[1] ("/api") gets no request`, `TLSHostIgnored: tls[1] with Secret "default/ecdsa" is not used for host "shop.test"`)
}

func TestANameIsSuggestedOnlyIfItIsNear(t *testing.T) {
	out, _ := run(t, servingObject("Service", "app", "~allow-ips: a, ~cors-origins: b, ~ratelimit: c, ~tls: d", "")+
		kourierConfig(`drain-time-seconds: 1, retry-atempts: 1, jwt-issuers: "[{name: a, url: b}, {name: b, isuer: b}]"`), "check", "-")
	for _, ending := range []string{
		`allow-ips" is unknown`, `/tls" is unknown`, `unknown key "drain-time-seconds"`, "is retry-attempts",
		"is kourier.knative.dev/cors-allow-origins", "is kourier.knative.dev/rate-limit",
	} {
		if !strings.Contains(out, ending+"\n") {
			t.Errorf("no line ends in %q:\n%s", ending, out)
		}
	}
	expect(t, out, `"url" is unknown; want one of name, issuer,`, `"isuer" is unknown; the nearest known one is issuer`)
}

func TestVersionIsAFlagToo(t *testing.T) {
	out := fixture.Must(run(t, "", "--version"))
	expect(t, out, "Go: go1.")
	fixture.Equal(t, "the output", out, fixture.Must(run(t, "", "version")))
}

func TestCheckFindsAGuardThatCoversNothing(t *testing.T) {
	local := strings.Replace(servingObject("Service", "app", "~allow-source-ranges: '::1'", ""), "annotations:", "labels: {networking.knative.dev/visibility: cluster-local}, annotations:", 1)
	expectProblems(t, local, "Knative Service shop/app: GuardUnused")
	expectProblems(t, local+servingObject("DomainMapping", "a.test", "", "ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: app}"))
	expectProblems(t, local+servingObject("Service", "site", "~paths: /api=app", ""))
}

func TestTheDryRunNamesTheHostsOfAMisspeltGuard(t *testing.T) {
	for key, want := range map[string]string{"nginx.ingress.kubernetes.io/whitelist-source-range": "GuardRenamed", "networking.knative.dev/allow-source-ranges": "InvalidAnnotation"} {
		ing := fixture.Namespace("default").Route("safe", fixture.Namespace("default").To("hello-00001"))
		ing.Annotations[key], ing.APIVersion, ing.Kind = "192.0.2.0/24", "networking.internal.knative.dev/v1alpha1", "Ingress"
		out, _ := run(t, `{"kind": "List", "items": [`+string(fixture.Must(json.Marshal(ing)))+"]}", "check", "--in-cluster", "-", examples+"/hello.yaml")
		expect(t, out, "Ingress default/safe: "+want, key, "kourier.knative.dev/allow-source-ranges", "(on safe.default.example.com)")
	}
}

func TestTheDryRunNamesTheHostsThatHiddenClientsClose(t *testing.T) {
	t.Setenv("KOURIER_GATEWAY_NAMESPACE", "kourier-system")
	ns := fixture.Namespace("default")
	dryRun := func(service, settings string, flags ...string) string {
		items := []string{`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "kourier", "namespace": "kourier-system"}, "spec": {` + service + `}}`,
			`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config-kourier", "namespace": "knative-serving"}, "data": {` + settings + `}}`}
		for name, ranges := range map[string]string{"inner": "192.168.1.0/24", "office": "192.0.2.0/24", "open": "0.0.0.0/0"} {
			ing := ns.Route(name, ns.To("hello-00001"))
			ing.Annotations["kourier.knative.dev/allow-source-ranges"], ing.APIVersion, ing.Kind = ranges, "networking.internal.knative.dev/v1alpha1", "Ingress"
			items = append(items, string(fixture.Must(json.Marshal(ing))))
		}
		out, _ := run(t, `{"kind": "List", "items": [`+strings.Join(items, ",")+"]}", append([]string{"check", "-", examples + "/hello.yaml"}, flags...)...)
		return out
	}
	const balancer = `"type": "LoadBalancer"`
	out := dryRun(balancer, "", "--in-cluster")
	expect(t, out, "Ingress default/inner: ClientsHidden", "(on inner.default.example.com)", "Before you swap or upgrade", "- Service kourier-system/kourier gives", "node ports", "X-Forwarded-For")
	fixture.Equal(t, "hosts that close", strings.Count(out, "ClientsHidden"), 1)
	for what, c := range map[string]struct {
		out    string
		closes bool
	}{
		"a node port":          {dryRun(`"type": "NodePort", "externalTrafficPolicy": "Cluster"`, "", "--in-cluster"), true},
		"an external IP":       {dryRun(`"externalIPs": ["192.0.2.1"]`, "", "--in-cluster"), true},
		"headers as written":   {dryRun(balancer, `"use-remote-address": "false"`, "--in-cluster"), true},
		"Local":                {dryRun(balancer+`, "externalTrafficPolicy": "Local"`, "", "--in-cluster"), false},
		"a ClusterIP":          {dryRun("", "", "--in-cluster"), false},
		"the PROXY protocol":   {dryRun(balancer, `"enable-proxy-protocol": "true"`, "--in-cluster"), false},
		"the operator's trust": {dryRun(balancer, `"trust-private-source-ranges": "true"`, "--in-cluster"), false},
		"standalone mode":      {dryRun(balancer, ""), false},
	} {
		fixture.Equal(t, "closed with "+what, strings.Contains(c.out, "ClientsHidden"), c.closes)
	}
}

func TestTheDryRunNamesTheHostsThatNeedAnAudienceOrAnIssuer(t *testing.T) {
	ns := fixture.Namespace("default")
	items := []string{`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config-kourier", "namespace": "knative-serving"},
		"data": {"jwt-issuers": "- {name: login, issuer: a, jwks-uri: 'https://login.test/keys', cache-duration: 5m}"}}`}
	for name, audiences := range map[string]string{"lacking": "none", "named": "shop", "any": "*"} {
		ing := ns.Route(name, ns.To("hello-00001"))
		ing.Annotations["kourier.knative.dev/jwt-issuer"], ing.Annotations["kourier.knative.dev/jwt-audiences"] = "login", audiences
		ing.APIVersion, ing.Kind = "networking.internal.knative.dev/v1alpha1", "Ingress"
		items = append(items, string(fixture.Must(json.Marshal(ing))))
	}
	out, _ := run(t, `{"kind": "List", "items": [`+strings.Join(items, ",")+"]}", "check", "--in-cluster", "-", examples+"/hello.yaml")
	expect(t, out, "Ingress default/lacking: InvalidAnnotation", "needs kourier.knative.dev/jwt-audiences", "(on lacking.default.example.com)", "Problems: 1.",
		"Let its pods reach https://login.test/keys", "default/any, default/lacking, default/named", "no exp")
}

func TestCheckFindsWhatKubectlRefusesForWantOfQuotes(t *testing.T) {
	for _, value := range []string{"true", "True", "yes", "off", "1", "0x1", "1.0"} {
		expectProblems(t, servingObject("Service", "app", "note: "+value, ""), `standard input:4: Knative Service shop/app: UnquotedValue: kubectl refuses "note" in annotations`)
		expectProblems(t, servingObject("Service", "app", "note: '"+value+"', 1: one, empty: , day: 2026-01-01, unit: 1s", ""))
	}
	expectProblems(t, servingObject("Service", "app", "", "template: {metadata: {labels: {version: 2}}}"), `"version" in labels`)
	expectProblems(t, kourierConfig("retry-attempts: 5"), `UnquotedValue: kubectl refuses "retry-attempts" in data`)
	expectProblems(t, knativeServing("kourier: {retry-attempts: 5}"), `"retry-attempts" in config`)

	out, _ := run(t, "{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: 4711}}", "check", "-")
	fixture.Equal(t, "a Secret's key and its value are shown", fmt.Sprint(strings.Contains(out, `"pin"`), strings.Contains(out, "4711")), "true false")
}

func TestCheckNamesTheAnnotationsOfIngressNginx(t *testing.T) {
	const nginx = "nginx.ingress.kubernetes.io/"
	expectProblems(t, servingObject("Service", "app", nginx+"proxy-body-size: 10m, "+nginx+"use-regex: 'true'", ""),
		`AnnotationIgnored: annotation "`+nginx+`proxy-body-size" is ingress-nginx's, and does nothing here; ours is kourier.knative.dev/max-request-body`,
		`use-regex" is ingress-nginx's, and does nothing here; remove it, and write any pattern`)
	expectProblems(t, servingObject("Service", "app", nginx+"whitelist-source-range: 192.0.2.0/24", ""), "GuardRenamed")
}

func TestCheckSaysWhatItHasNotRead(t *testing.T) {
	for _, unread := range []string{
		"{apiVersion: apps/v1, kind: Deployment}", "{apiVersion: example.com/v1, kind: AllowList}",
		"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}", "{apiVersion: serving.knative.dev/v1, kind: KnativeService}",
	} {
		if _, err := run(t, unread+"\n---\n{apiVersion: v1, kind: Service, metadata: {name: a}}", "check", "-"); err == nil || !strings.Contains(err.Error(), "nothing to check") {
			t.Errorf("%s gives %v", unread, err)
		}
		expect(t, fixture.Must(run(t, unread, "check", "-", examples)), "Nothing to check in: standard input", "Problems: 0.")
	}
	expect(t, fixture.Must(run(t, configMap("config-kourer", ""), "check", "-", examples+"/knative.yaml")), "Nothing to check in: standard input")
}

func TestTheNotesInADefaultAreNotForTenants(t *testing.T) {
	settings := func(set string) string {
		return kourierConfig(`policy-defaults: "- {enforced: true, set: {` + set + `}}"`)
	}
	expectProblems(t, servingObject("Service", "app", "~timeout: 1m", "")+settings("timeout: '1m # private'"))
	expectProblems(t, servingObject("Service", "app", "~response-headers: 'Colour: a #00f'", "")+settings("response-headers: 'Colour: a #f00'"), `enforces "Colour: a #f00"`)
	expectProblems(t, servingObject("Service", "app", "~allow-source-ranges: '::1 # a ::2 # b'", "")+settings("allow-source-ranges: '::1'"), "is not honoured")
	out, _ := run(t, servingObject("Service", "app", "", "")+settings("allow-source-ranges: '10/8 # private'"), "check", "-")
	expect(t, out, "Knative Service shop/app: InvalidAnnotation", `is "10/8"`)
	fixture.Equal(t, out, strings.Contains(out, "private"), false)
}

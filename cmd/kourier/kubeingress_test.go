package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

// nginxIngress returns one as kubectl lists it. In the annotations, ~ stands for ingress-nginx's prefix.
func nginxIngress(name, annotations, path string) string {
	return strings.ReplaceAll(fmt.Sprintf(`{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": %q, "namespace": "shop", "annotations": {%s}},
		"spec": {"ingressClassName": "nginx", "tls": [{"hosts": ["%[1]s.test"], "secretName": "tls"}], "rules": [{"host": "%[1]s.test", "http": {"paths": [
		{"path": %[3]q, "pathType": "ImplementationSpecific", "backend": {"service": {"name": "web", "port": {"name": "http"}}}}]}}]},
		"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}`, name, annotations, path), "~", "nginx.ingress.kubernetes.io/")
}

func TestCheckSaysWhichIngressesWouldWorkAfterAMove(t *testing.T) {
	list := `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join([]string{
		nginxIngress("grafana", `"cert-manager.io/cluster-issuer": "acme", "~ssl-redirect": "true", "~whitelist-source-range": "192.0.2.0/24"`, "/"),
		nginxIngress("argo", `"~backend-protocol": "GRPC", "~force-ssl-redirect": "true"`, "/"),
		nginxIngress("admin", `"~auth-url": "https://user:secret@login", "~proxy-body-size": "8m"`, "/"),
		nginxIngress("api", `"~rewrite-target": "/$2"`, "/api(/|$)(.*)"),
	}, ",") + "]}"
	expectProblems(t, list,
		`KubernetesIngress shop/admin: NotHonoured: annotation "nginx.ingress.kubernetes.io/auth-url" may guard the host`,
		"ours is kourier.knative.dev/max-request-body", "ours is kourier.knative.dev/strip-prefix")
	out, _ := run(t, list, "check", "-")
	expect(t, out, "KubernetesIngress shop/grafana works as it is.", "KubernetesIngress shop/argo works as it is.", "that work as they are: 2. With warnings: 0. That need changes: 2.",
		"as if these classes were ours, and so on the public address: nginx.", "The files have no Service and no Secret")
	fixture.Equal(t, "a value is quoted", strings.Contains(out, "secret@"), false)
	out, _ = run(t, list, "check", "-o", "json", "-")
	expect(t, strings.Join(strings.Fields(out), ""), `"workAsTheyAre":["shop/grafana","shop/argo"],"workWithWarnings":[],"needChanges":["shop/admin","shop/api"]`)
}

func TestCheckJudgesOnlyOurIngressesBesideKnativesObjects(t *testing.T) {
	const web = "\n---\n{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}, ports: [{name: web, port: 80}]}}\n"
	app, theirs := servingObject("Service", "app", "", "template: {spec: {containers: [{image: app}]}}"), "---\n"+nginxIngress("admin", `"~auth-type": "basic"`, "/")+"\n"
	ours := "---\n" + strings.Replace(nginxIngress("site", "", "/"), `"nginx"`, `"kourier"`, 1)
	expect(t, fixture.Must(run(t, app+theirs, "check", "-")), "Not checked, since they are not ours", "shop/admin", "Problems: 0.")
	expectProblems(t, app+theirs+ours+web, `KubernetesIngress shop/site: PortMissing: Service "shop/web" has no TCP port http`)
	expectProblems(t, kourierConfig("")+ours, "IngressOff")

	out, err := run(t, ours+strings.Replace(web, "[{name: web", "[{name: http", 1), "explain", "-f", "-", "site.test/x")
	fixture.NoError(t, err)
	expect(t, out, "301, redirected to HTTPS", "KubernetesIngress shop/site", "rules[0].http.paths[0]")
}

func TestAnIngressPastTheLimitIsRefused(t *testing.T) {
	paths := strings.Repeat(fixture.IngressPath("Prefix", "/x", "web")+",", 1001)
	large := "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: large}, spec: {rules: [{host: large.test, http: {paths: [" + paths + "]}}]}}"
	expectProblems(t, large, "LimitExceeded: it has more than 1000 paths")
}

func TestCheckKnowsWhatOtherControllersAnnotationsAreFor(t *testing.T) {
	for annotation, want := range map[string]string{
		`"ingress.kubernetes.io/auth-type": "basic"`: "may guard the host", `"alb.ingress.kubernetes.io/scheme": "internal"`: "may guard the host",
		`"traefik.ingress.kubernetes.io/router.middlewares": "a"`: "may guard the host", `"nginx.org/basic-auth-secret": "a"`: "may guard the host",
		`"konghq.com/strip-path": "true"`: "get 503", `"alb.ingress.kubernetes.io/scheme": "internet-facing"`: "does nothing here", `"~ssl-redirect": "nope"`: "want true or false",
	} {
		expectProblems(t, nginxIngress("admin", annotation, "/"), want)
	}
	expectProblems(t, nginxIngress("harbor", `"ingress.kubernetes.io/proxy-body-size": "0", "ingress.kubernetes.io/whitelist-source-range": "192.0.2.1", "~auth-url": "", "konghq.com/strip-path": "false"`, "/"))
	expectProblems(t, strings.Replace(nginxIngress("bare", "", "/"), `, "secretName": "tls"`, "", 1), "names no default certificate")
}

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// mount replaces a folder's files at one stroke, as a kubelet does with a Secret's.
func mount(t *testing.T, dir string, c *fixture.Certificate) {
	version := fixture.Must(os.MkdirTemp(dir, "..version"))
	for name, content := range fixture.Namespace("").Secret("", c).Data {
		fixture.NoError(t, os.WriteFile(filepath.Join(version, name), content, 0o600))
		_ = os.Symlink("..data/"+name, filepath.Join(dir, name)) // It is there after the first time.
	}
	fixture.NoError(t, os.Symlink(version, filepath.Join(dir, "..next")))
	fixture.NoError(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
}

func putYAML(text string) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		return err
	}
	return cluster.Put(object)
}

// defineCertManagerKinds lets the overlay be applied. The test issues the certificates itself.
func defineCertManagerKinds(t *testing.T) {
	fixture.NoError(t, cluster.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "cert-manager"}}))
	for kind, scope := range map[string]string{"Issuer": "Namespaced", "Certificate": "Namespaced", "CertificateRequest": "Namespaced", "ClusterIssuer": "Cluster"} {
		plural := strings.ToLower(kind) + "s"
		fixture.NoError(t, putYAML(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]s.cert-manager.io},
			spec: {group: cert-manager.io, scope: %[3]s, names: {kind: %[1]s, plural: %[2]s}, versions: [
			{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, kind, plural, scope)))
		fixture.Eventually(t, func() error {
			return cluster.Kube.Discovery().RESTClient().Get().AbsPath("/apis/cert-manager.io/v1", plural).Do(t.Context()).Error()
		})
	}
}

func getsClusters(address string, security credentials.TransportCredentials) bool {
	conn := fixture.Must(grpc.NewClient(address, grpc.WithTransportCredentials(security)))
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), fixture.Patience)
	defer cancel()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil || stream.Send(&discoveryv3.DiscoveryRequest{TypeUrl: resource.ClusterType}) != nil {
		return false
	}
	response, _ := stream.Recv()
	return len(response.GetResources()) > 0
}

func TestMutualTLSOverlay(t *testing.T) {
	t.Parallel()
	defineCertManagerKinds(t)
	server, client, config := t.TempDir(), t.TempDir(), t.TempDir()
	built := string(fixture.Must(exec.Command(rig.Tool("kubectl"), "kustomize", rig.Repository("overlays", "mutual-tls")).Output()))
	built = strings.NewReplacer("/etc/xds-server", server, "/etc/xds-client", client, "/tmp/config", config).Replace(built)
	fixture.NoError(t, os.WriteFile(filepath.Join(config, "built"), []byte(built), 0o600))
	in := cluster.Install(t, rig.Options{Manifests: filepath.Join(config, "built"), Empty: true})
	for name, text := range fixture.Must(in.Kube.CoreV1().ConfigMaps(string(in.GatewayNamespace)).Get(t.Context(), "kourier-bootstrap", metav1.GetOptions{})).Data {
		fixture.NoError(t, os.WriteFile(filepath.Join(config, name), []byte(text), 0o600))
	}
	issue := func(ca *fixture.Certificate) {
		mount(t, server, ca.Issue("net-kourier-controller"))
		mount(t, client, ca.Issue("3scale-kourier-gateway"))
	}
	admits := func(presented []tls.Certificate) bool {
		return getsClusters(in.Controller.At(18000), credentials.NewTLS(&tls.Config{InsecureSkipVerify: true, Certificates: presented}))
	}

	first, second := fixture.NewCertificate("first CA"), fixture.NewCertificate("second CA")
	issue(first)
	in.Controller, in.Gateway = in.StartController(), in.StartGateway()
	hello(in)
	fixture.Equal(t, "a client of the CA", admits(first.Issue("any").Pair()), true)
	fixture.Equal(t, "a client of another CA", admits(second.Issue("any").Pair()), false)
	fixture.Equal(t, "a client with no certificate", admits(nil), false)
	fixture.Equal(t, "a client in plaintext", getsClusters(in.Controller.At(18000), insecure.NewCredentials()), false)
	fixture.Equal(t, "a client on the health port", getsClusters(in.Controller.At(18001), insecure.NewCredentials()), false)

	reloads := func() int { return in.Gateway.Stat(`xds_cluster.*update_by_sds`) }
	before := reloads()
	issue(second)
	fixture.Becomes(t, "the gateway has read its new files", reloads, before+2)
	fixture.Equal(t, "a client of the new CA", admits(second.Issue("any").Pair()), true)
	fixture.Equal(t, "a client of the old CA", admits(first.Issue("any").Pair()), false)
	in.Serve(in.Route("renewed", in.To("hello-1")))
	fixture.Equal(t, "the gateway's connections", in.Gateway.Stat(`xds_cluster\.ssl\.handshake`), 1)
	in.Controller.Restart()
	in.Serve(in.Route("reconnected", in.To("hello-1")))

	requests := 0
	ask := func(namespace fixture.Namespace) error {
		requests++
		return putYAML(fmt.Sprintf(`{apiVersion: cert-manager.io/v1, kind: CertificateRequest, metadata: {namespace: %s, name: r%d},
			spec: {issuerRef: {kind: ClusterIssuer, name: kourier-xds}}}`, namespace, requests))
	}
	fixture.Becomes(t, "a tenant is refused", func() bool { return strings.Contains(fmt.Sprint(ask(in.Namespace)), "for Kourier alone") }, true)
	fixture.NoError(t, ask(in.GatewayNamespace))
}

package files

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/endpointslice"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recorder is a Sink that keeps the gist of each object.
type recorder struct {
	mu    sync.Mutex
	gists map[string]string
	logs  *observer.ObservedLogs
}

func (r *recorder) Change(deleted, set []metav1.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := func(object metav1.Object) string { return fmt.Sprintf("%T %s", object, object.GetName()) }
	for _, object := range deleted {
		delete(r.gists, key(object))
	}
	for _, object := range set {
		gist := object.GetName()
		switch o := object.(type) {
		case *discoveryv1.EndpointSlice:
			gist = fmt.Sprint(endpointslice.ReadyAddresses(o))
		case *v1alpha1.Ingress:
			gist = fmt.Sprintf("generation %d, observed %d", o.Generation, o.Status.ObservedGeneration)
		}
		r.gists[key(object)] = gist
	}
}

func (*recorder) Synced() {}

func (r *recorder) await(t *testing.T, want ...string) {
	t.Helper()
	fixture.Eventually(t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if got := slices.Sorted(maps.Values(r.gists)); !slices.Equal(got, want) {
			return fmt.Errorf("the sink has %q, want %q", got, want)
		}
		return nil
	})
}

func (r *recorder) awaitLog(t *testing.T, text string) {
	t.Helper()
	fixture.Eventually(t, func() error {
		if r.logs.FilterMessageSnippet(text).Len() == 0 {
			return fmt.Errorf("no line has %q: %v", text, r.logs.All())
		}
		return nil
	})
}

// follow runs a Folder on a new directory that holds a.yaml.
func follow(t *testing.T, text string) (*Folder, *recorder) {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "a.yaml", text)
	return followFolder(t, dir)
}

func followFolder(t *testing.T, dir string) (*Folder, *recorder) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	sink := &recorder{gists: map[string]string{}, logs: logs}
	folder := fixture.Must(NewFolder(dir, config.Environment{SystemNamespace: "system"}, sink, zap.New(core).Sugar()))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- folder.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return folder, sink
}

func TestABrokenFileKeepsItsLastGoodObjects(t *testing.T) {
	folder, sink := follow(t, service)
	sink.await(t, "a")

	write(t, folder.path, "a.yaml", strings.Replace(service, "name: a", "name: b", 1)+"---\n{")
	sink.awaitLog(t, "a.yaml: keeping its 1 last good objects")
	write(t, folder.path, "new/settings.yaml", settings)
	sink.await(t, "a", "config-kourier")
	if lines := sink.logs.FilterMessageSnippet("InvalidFile").Len(); lines != 1 {
		t.Errorf("the fault was logged %d times, want once", lines)
	}

	write(t, folder.path, "a.yaml", strings.Replace(service, "name: a", "name: b", 1))
	sink.await(t, "b", "config-kourier")
	if err := os.Remove(filepath.Join(folder.path, "new/settings.yaml")); err != nil {
		t.Fatal(err)
	}
	sink.await(t, "b")
}

func TestABrokenRouteHoldsBackOnlyTheRoutesOfItsFile(t *testing.T) {
	route := func(name, spec string) string {
		return "---\n{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: " + name + "}, spec: " + spec + "}\n"
	}
	folder, sink := follow(t, service+route("guarded", "broken")+route("open", "{}"))
	sink.await(t, "a")
	write(t, folder.path, "a.yaml", service+route("guarded", "{}"))
	sink.await(t, "a", "guarded")
	write(t, folder.path, "a.yaml", strings.Replace(service, "name: a", "name: b", 1)+route("guarded", "broken")+route("open", "{}"))
	sink.await(t, "b", "guarded")
}

func TestOnlyAnEditedSpecIsANewGeneration(t *testing.T) {
	const ingress = "apiVersion: networking.internal.knative.dev/v1alpha1\nkind: Ingress\nmetadata: {name: a, generation: 7}\nstatus: {observedGeneration: 7}\n"
	folder, sink := follow(t, ingress)
	sink.await(t, "generation 1, observed 0")
	observe := func(generation int64) {
		ing, status := fixture.Namespace("default").Ingress("a"), v1alpha1.IngressStatus{}
		ing.Generation, status.ObservedGeneration = generation, generation
		folder.WriteStatus(ing, status)
	}
	observe(1)
	write(t, folder.path, "a.yaml", service+"---\n"+ingress)
	sink.await(t, "a", "generation 1, observed 1")

	write(t, folder.path, "a.yaml", ingress+"spec: {httpOption: Redirected}")
	sink.await(t, "generation 2, observed 1")
	observe(3)
	sink.await(t, "generation 2, observed 1")
}

func probedBackend(probe string, port uint16) string {
	return strings.Replace(service, "name: a", fmt.Sprintf("name: a, annotations: {kourier.knative.dev/readiness-probe: %q}", probe), 1) +
		fmt.Sprintf("---\n%sports: [{name: web, port: %d}]\nendpoints: [{addresses: [127.0.0.1]}]\n", slice, port)
}

func TestEndpointsAreListedOnlyWhileTheyPassTheirProbe(t *testing.T) {
	var healthy atomic.Bool
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer backend.Close()
	port := netip.MustParseAddrPort(backend.Listener.Addr().String()).Port()

	folder, sink := follow(t, probedBackend("httpGet: {port: web}", port))
	sink.awaitLog(t, "answered 503")
	sink.await(t, "[]", "a")
	healthy.Store(true)
	sink.await(t, "[127.0.0.1]", "a")
	healthy.Store(false)
	sink.await(t, "[]", "a")

	write(t, folder.path, "a.yaml", probedBackend("", port)) // The default probe asks only for a connection.
	sink.await(t, "[127.0.0.1]", "a")
}

func TestUnusableProbesAreReported(t *testing.T) {
	for probe, want := range map[string]string{
		"httpGet: {port: other}": `EndpointSlice a has no port "other"`,
		"failureThreshold: 3":    "needs a periodSeconds",
	} {
		problems := CheckProbes(mustDecode(t, probedBackend(probe, 1)))
		if len(problems) != 1 || problems[0].Object != "Service default/a" || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%s has the problems %q, want %q", probe, problems, want)
		}
	}
}

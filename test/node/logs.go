package node

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const kubeletPort = 10250

// ServeLogs lets the API server read containers' logs until a test ends. Each is given whole, whatever part is asked for.
func (n *Node) ServeLogs(tb testing.TB) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		object, err := n.cluster.Kube.CoreV1().Pods(r.PathValue("namespace")).Get(r.Context(), r.PathValue("pod"), metav1.GetOptions{})
		if err != nil || n.pod(object) == nil {
			http.NotFound(w, r)
			return
		}
		for _, c := range n.pod(object).started() {
			if c.spec.Name == r.PathValue("container") {
				_, _ = io.WriteString(w, c.process.Log()) // It fails only if the reader has gone.
			}
		}
	})
	listener := rig.Listen(tb, netip.MustParseAddr(rig.NodeIP), kubeletPort)
	go func() { // It ends with the listener.
		_ = http.Serve(tls.NewListener(listener, &tls.Config{Certificates: fixture.NewCertificate(Name).Pair()}), mux)
	}()
	patch := fmt.Appendf(nil, `{"status": {"addresses": [{"type": "InternalIP", "address": %q}], "daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}}}`, rig.NodeIP, kubeletPort)
	fixture.Must(n.cluster.Kube.CoreV1().Nodes().Patch(tb.Context(), Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"))
}

package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	networkingclient "knative.dev/networking/pkg/client/clientset/versioned"

	"github.com/kourier/kourier/test/fixture"
)

const (
	apiServer = "https://" + NodeIP + ":6443"
	// AdminToken may do anything.
	AdminToken = "admin"
	// TokenIssuer is the iss claim of service accounts' tokens.
	TokenIssuer = "https://kubernetes.default.svc.cluster.local"
)

// Cluster is an API server with RBAC and the Ingress CRD, but no controller manager and no kubelet.
type Cluster struct {
	*Network
	Kube       kubernetes.Interface
	Networking networkingclient.Interface
	dynamic    dynamic.Interface

	etcd, api     *Process
	installations atomic.Int32
	// hasGatewayAPI is guarded by definitions.
	definitions   sync.Mutex
	hasGatewayAPI bool
}

func startCluster() (*Cluster, error) {
	network, err := startNetwork()
	if err != nil {
		return nil, err
	}
	admin := &rest.Config{Host: apiServer, BearerToken: AdminToken, QPS: -1, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, WarningHandler: rest.NoWarnings{}}
	c := &Cluster{
		Network:    network,
		Kube:       kubernetes.NewForConfigOrDie(admin),
		Networking: networkingclient.NewForConfigOrDie(admin),
		dynamic:    dynamic.NewForConfigOrDie(admin),
	}
	identity := fixture.NewCertificate("api")
	if err := errors.Join(
		os.WriteFile(filepath.Join(Scratch(), "api.key"), identity.KeyPEM, 0o600),
		os.WriteFile(filepath.Join(Scratch(), "api.crt"), identity.PEM, 0o600),
		os.WriteFile(filepath.Join(Scratch(), "tokens.csv"), []byte(AdminToken+",admin,admin,system:masters\n"), 0o600),
	); err != nil {
		return nil, err
	}
	return c, c.startEmpty()
}

// startEmpty starts an API server that holds nothing but the Ingress CRD.
func (c *Cluster) startEmpty() error {
	crd, err := os.ReadFile(filepath.Join(os.Getenv(networkingVariable), "config", "ingress.yaml"))
	if err != nil {
		return err
	}
	if err := c.startAPI(); err != nil {
		return err
	}
	if _, err := c.applyManifest(string(crd)); err != nil {
		return err
	}
	return c.await(func(ctx context.Context) error {
		_, err := c.Networking.NetworkingV1alpha1().Ingresses("").List(ctx, metav1.ListOptions{})
		return err
	})
}

func (c *Cluster) startAPI() (err error) {
	var own *Host
	if c.etcd, err = own.Start(nil, Tool("etcd"), "--unsafe-no-fsync", "--data-dir=etcd", "--quota-backend-bytes=8000000000"); err != nil {
		return err
	}
	c.api, err = own.Start(nil, Tool("kube-apiserver"), "--etcd-servers=http://127.0.0.1:2379", "--advertise-address="+NodeIP,
		"--tls-cert-file=api.crt", "--tls-private-key-file=api.key", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer="+TokenIssuer, "--service-account-key-file=api.crt", "--service-account-signing-key-file=api.key",
		"--disable-admission-plugins=ServiceAccount", "--service-cluster-ip-range="+clusterIPs)
	if err != nil {
		return err
	}
	return c.await(func(ctx context.Context) error {
		return c.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// RestartAPI kills the API server and etcd, and returns when new ones are ready.
func (c *Cluster) RestartAPI() error {
	c.api.End(syscall.SIGKILL)
	c.etcd.End(syscall.SIGTERM) // It does not sync, so a kill could lose what it has acknowledged.
	return c.startAPI()
}

// Wipe replaces the API server with an empty one, which is much quicker than deleting thousands of objects.
func (c *Cluster) Wipe() error {
	c.api.End(syscall.SIGKILL)
	c.etcd.End(syscall.SIGKILL)
	if err := os.RemoveAll(filepath.Join(Scratch(), "etcd")); err != nil {
		return err
	}
	c.hasGatewayAPI = false
	return c.startEmpty()
}

func (c *Cluster) await(check func(context.Context) error) error {
	var last error
	if wait.PollUntilContextTimeout(context.Background(), 100*time.Millisecond, 2*fixture.Patience, true, func(ctx context.Context) (bool, error) {
		last = check(ctx)
		return last == nil, nil
	}) != nil {
		return fmt.Errorf("%w\n%s", last, c.api.LogTail())
	}
	return nil
}

// Kubeconfig writes a kubeconfig for a token, and returns its path.
func (c *Cluster) Kubeconfig(token string) string { return kubeconfig(apiServer, token) }

func kubeconfig(server, token string) string {
	path := filepath.Join(fixture.Must(os.MkdirTemp(Scratch(), "user")), "kubeconfig")
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": {Server: server, InsecureSkipTLSVerify: true}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		CurrentContext: "rig",
	}, path)
	return fixture.Must(path, err)
}

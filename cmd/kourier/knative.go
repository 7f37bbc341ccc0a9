package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"knative.dev/pkg/injection/sharedmain"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/observability"
	observabilityconfig "knative.dev/pkg/observability/configmap"
	profiling "knative.dev/pkg/observability/runtime/k8s"
	"knative.dev/pkg/system"

	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/source/cluster"
)

// knative is what Knative's own ConfigMaps configure, as they do for its other controllers.
type knative struct {
	log      *zap.SugaredLogger
	metrics  *metrics.Metrics
	election *leaderelection.Config
	flush    func()
}

func startKnative(ctx context.Context, group *errgroup.Group, restConfig *rest.Config, namespace string) (*knative, error) {
	// The library reads the variable itself, and panics without it.
	if err := os.Setenv(system.NamespaceEnvKey, namespace); err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	reader := &settingsReader{client: client.CoreV1().ConfigMaps(namespace), unused: map[string]error{}}
	ctx = logging.WithConfig(ctx, readSettings(ctx, reader, logging.ConfigMapName(), logging.NewConfigFromMap))
	ctx = observability.WithConfig(ctx, readSettings(ctx, reader, observabilityconfig.Name(), observability.NewFromMap))
	election := readSettings(ctx, reader, leaderelection.ConfigMapName(), leaderelection.NewConfigFromMap)
	if reader.err != nil {
		return nil, reader.err
	}

	log, level := sharedmain.SetupLoggerOrDie(ctx, cluster.Component)
	klog.SetLogger(zapr.NewLogger(log.Desugar()))
	for name, err := range reader.unused {
		log.Warnw("A ConfigMap is not used, and its defaults apply", "name", name, "error", err)
	}
	profiler := profiling.NewProfilingServer(log.Named("pprof"))
	meters, tracers := sharedmain.SetupObservabilityOrDie(ctx, cluster.Component, log, profiler)
	m, err := metrics.New(meters)
	if err != nil {
		return nil, err
	}

	// The library's watcher would hold every ConfigMap in the namespace.
	watch := func(name string, changed func(*corev1.ConfigMap)) {
		group.Go(func() error { cluster.WatchConfigMap(ctx, client, namespace, name, changed); return nil })
	}
	watch(logging.ConfigMapName(), logging.UpdateLevelFromConfigMap(log, level, cluster.Component))
	watch(observabilityconfig.Name(), profiler.UpdateFromConfigMap)
	context.AfterFunc(ctx, func() { _ = profiler.Close() })
	group.Go(func() error {
		if err := profiler.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})

	return &knative{log: log, metrics: m, election: election, flush: func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if err := errors.Join(meters.Shutdown(ctx), tracers.Shutdown(ctx)); err != nil {
			log.Warnw("Cannot flush metrics and traces", "error", err)
		}
		_ = log.Sync() // A terminal cannot be synced.
	}}, nil
}

// settingsReader reads Knative's ConfigMaps at the start. The library would exit on a bad value in any of them.
type settingsReader struct {
	client corev1client.ConfigMapInterface
	// unused has the faults of those whose defaults apply, and err is the first read that failed.
	unused map[string]error
	err    error
}

func readSettings[T any](ctx context.Context, r *settingsReader, name string, parse func(map[string]string) (*T, error)) *T {
	if r.err != nil {
		return nil
	}
	var data map[string]string
	// A mesh's sidecar needs a few seconds before the pod has a network.
	err := retry.OnError(wait.Backoff{Duration: time.Second, Steps: 6}, func(error) bool { return ctx.Err() == nil }, func() error {
		stored, err := r.client.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			data = stored.Data
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	if err != nil {
		r.err = fmt.Errorf("reading %s: %w", name, err)
		return nil
	}
	parsed, err := parse(data)
	if err != nil {
		r.unused[name] = err
		parsed, r.err = parse(nil)
	}
	return parsed
}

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
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/injection/sharedmain"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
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
	ctx = context.WithValue(ctx, kubeclient.Key{}, client)

	log, level := sharedmain.SetupLoggerOrDie(ctx, cluster.Component)
	klog.SetLogger(zapr.NewLogger(log.Desugar()))
	election, err := sharedmain.GetLeaderElectionConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", leaderelection.ConfigMapName(), err)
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

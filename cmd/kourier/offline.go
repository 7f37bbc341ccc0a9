package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	runtimedebug "runtime/debug"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/controller"
	"github.com/kourier/kourier/internal/manifest"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/source/files"
	"github.com/kourier/kourier/pkg/config"
)

// offline is a controller over some files, with no gateway.
type offline struct {
	*controller.Controller
	files   []files.File
	objects []files.Object
	// manifests are not given to the controller, but for the settings of the installation, which is a KnativeServing or nil.
	manifests    []files.Object
	installation *files.Object
	// problems are those of the files themselves; broken means that some objects could not be read.
	problems []files.Problem
	broken   bool
	// hasRoutes means that some Gateway, route or Kubernetes Ingress is ours. forecast is made only then, or for explain.
	hasRoutes bool
	forecast  manifest.Forecast
	// otherClasses are those whose Kubernetes Ingresses are judged as if they were ours.
	otherClasses []string
	stop         context.CancelFunc
}

// offlineFlags are the flags of the commands that read files.
type offlineFlags struct {
	inCluster bool
	reading   files.Reading
	// question is set to have the Ingresses of Knative's objects served too.
	question *manifest.Question
}

func (f *offlineFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.inCluster, "in-cluster", false,
		"judge the files as the controller would: an Ingress needs our class, and no ExternalName may be loopback")
	cmd.Flags().StringVarP(&f.reading.Namespace, "namespace", "n", metav1.NamespaceDefault, "the `namespace` of the objects in the files that name none")
}

func (f *offlineFlags) load(cmd *cobra.Command, paths []string) (*offline, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	env.Standalone, env.Offline = !f.inCluster, true
	limitMemory()
	f.reading.SystemNamespace = env.SystemNamespace
	all, err := f.reading.Read(paths, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	o := &offline{files: all}
	for _, file := range all {
		o.problems, o.broken = append(o.problems, file.Problems...), o.broken || file.Broken
		o.manifests = append(o.manifests, file.Manifests...)
	}
	objects, duplicates := files.Merge(all)
	o.problems = append(o.problems, duplicates...)
	o.objects, o.installation, duplicates = files.Operate(objects, o.manifests, env.SystemNamespace)
	o.problems = append(o.problems, duplicates...)
	o.objects, duplicates = files.WithImplied(o.objects, env)
	o.problems = append(o.problems, duplicates...)
	// A tenant's files seldom have the settings.
	_, hasRoutes := files.NeedingGatewayAPI(o.objects, env)
	if _, given := files.Settings(o.objects, env); hasRoutes && !given {
		env.Defaults[config.GatewayAPIKey] = "true"
	}
	o.takeKubernetesIngresses(env, hasRoutes)
	o.problems = append(o.problems, files.CheckSwitches(o.objects, env)...)
	hasRoutes = hasRoutes || len(files.OurKubernetesIngresses(o.objects, env)) > 0
	o.Controller, o.hasRoutes = newPipeline(env, metrics.Discard(), zap.NewNop().Sugar()).controller, hasRoutes
	if (f.question != nil || hasRoutes) && len(o.manifests) > 0 { // A route may lead to one of the Knative Services.
		if err := o.foresee(*cmp.Or(f.question, &manifest.Question{})); err != nil {
			return nil, err
		}
	}

	source := files.NewMemory(env, o.Controller)
	source.Replace(o.objects)
	var ctx context.Context
	ctx, o.stop = context.WithCancel(cmd.Context())
	go o.Run(ctx, source)
	select {
	case <-o.Running():
		return o, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// loadWhole is load for the commands whose answer would mislead if a file were half read.
func (f *offlineFlags) loadWhole(cmd *cobra.Command, paths []string) (*offline, error) {
	o, err := f.load(cmd, paths)
	if err != nil {
		return nil, err
	}
	for _, problem := range o.problems {
		cmd.PrintErrln(problem)
	}
	if o.broken {
		o.stop()
		return nil, errors.New("the files could not be read")
	}
	return o, nil
}

// limitMemory makes Go collect garbage sooner as it nears 1 GiB. It would otherwise take twice what the largest file needs.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		runtimedebug.SetMemoryLimit(800 << 20)
	}
}

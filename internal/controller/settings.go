package controller

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// settings is the configuration, and what it comes from.
type settings struct {
	loader           *config.Loader
	kourier, network map[string]string
	bundles          map[string][][]byte
	stale            bool
	// withdrawing is set from a rejection until the settings without the rejected value are applied.
	withdrawing bool
	// awaitsBundles means that some of the latest settings wait for the watch of the trust bundles.
	awaitsBundles bool

	// config is nil until it is first applied, and is replaced rather than changed.
	config         *config.Config
	problems       []config.Problem
	trustsBackends bool
}

func newSettings(env config.Environment) settings {
	return settings{loader: config.NewLoader(env), bundles: map[string][][]byte{}, stale: true}
}

// setConfigMap takes nil for one that was deleted.
func (s *settings) setConfigMap(name string, object *corev1.ConfigMap) {
	if object == nil {
		object = &corev1.ConfigMap{}
	}
	s.stale = true
	switch name {
	case config.Name:
		s.kourier = object.Data
	case networkconfig.ConfigMapName:
		s.network = object.Data
	}
	delete(s.bundles, name)
	if _, isBundle := object.Labels[networking.TrustBundleLabelKey]; isBundle {
		for _, key := range slices.Sorted(maps.Keys(object.Data)) {
			s.bundles[name] = append(s.bundles[name], []byte(object.Data[key]))
		}
	}
}

// applySettings puts a new configuration in force only when its Secrets have been read, so that no certificate is missing in between.
func (c *Controller) applySettings() {
	s := &c.settings
	s.stale = false
	cfg, problems := s.loader.Load(s.kourier, s.network)
	s.awaitsBundles = c.holdBackForBundles(&cfg)
	routing := types.NamespacedName{Namespace: cfg.SystemNamespace}
	if cfg.InternalTLS {
		routing.Name = networkconfig.ServingRoutingCertName
	}
	wanted := slices.DeleteFunc([]reference{{secretKind, cfg.PublicCertificate}, {secretKind, cfg.LocalCertificate}, {secretKind, routing}},
		func(ref reference) bool { return ref.name.Name == "" })
	if (s.awaitsBundles && !c.running) || slices.ContainsFunc(wanted, c.index.unread) {
		c.index.refer(settingsUser, append(wanted, c.index.references[settingsUser]...))
		return
	}
	c.index.refer(settingsUser, wanted)

	trust := generator.Trust{System: c.SystemRoots}
	if cfg.InternalTLS {
		trust.Routing = c.index.secrets[routing].authority
	}
	if cfg.InternalTLS && c.index.secrets[routing].unreadable {
		key := networkconfig.SystemInternalTLSKey
		problems = append(problems, config.Problem{Key: key, Message: key + ": " + c.index.secrets[routing].problem.Message})
	}
	for _, name := range slices.Sorted(maps.Keys(s.bundles)) {
		trust.Bundles = append(trust.Bundles, s.bundles[name]...)
	}
	certificate := func(key string, secret types.NamespacedName) *generator.Certificate {
		found, problem := c.index.certificate(secret)
		if secret.Name != "" && problem != nil {
			problems = append(problems, config.Problem{Key: key, Message: key + ": " + problem.Message})
		}
		return found
	}
	shared := generator.TranslateShared(&cfg, trust)
	c.snapshot.Configure(snapshot.Settings{
		Config: &cfg, Shared: shared,
		Public: certificate("certs-secret-name", cfg.PublicCertificate), Local: certificate("cluster-cert-secret", cfg.LocalCertificate),
	})
	if !reflect.DeepEqual(s.config, &cfg) || s.trustsBackends != shared.TrustsBackends {
		c.marks.bulk.add(slices.Collect(maps.Keys(c.index.ingresses))...)
	}

	for _, problem := range problems {
		if !slices.Contains(s.problems, problem) {
			c.Log.Warnw("A setting is not used as written", "key", problem.Key, "problem", problem.Message)
		}
	}
	c.Metrics.InvalidSettings(len(problems))
	s.config, s.problems, s.trustsBackends, s.withdrawing = &cfg, problems, shared.TrustsBackends, false
	c.findGateways()
}

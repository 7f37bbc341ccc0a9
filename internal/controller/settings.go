package controller

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/pkg/config"
)

// settings is the configuration, and what it comes from.
type settings struct {
	loader *config.Loader
	// kourier and network are the last versions seen, or nil. deleted has the names of those that have gone since.
	kourier, network *corev1.ConfigMap
	deleted          sets.Set[string]
	// bundles has the files of each trust bundle, by their keys.
	bundles map[string]map[string][]byte
	stale   bool
	// withdrawing has the keys that a rejection has changed, until the settings are next applied.
	withdrawing sets.Set[string]
	suspicions  map[string]suspicion
	// awaitsBundles means that some of the latest settings wait for the watch of the trust bundles.
	awaitsBundles bool
	// awaitsSecrets means that all of them wait for a Secret that they name to be read.
	awaitsSecrets bool

	// config is nil until it is first applied, and is replaced rather than changed.
	config         *config.Config
	problems       []config.Problem
	guesses        config.Guesses
	trustsBackends bool
}

// holdsRoutes reports whether running gateways must keep their routes, which may come from a good value that we never saw.
func (s *settings) holdsRoutes() bool { return len(s.guesses.Keys) > 0 }

func newSettings(env config.Environment) settings {
	loader := config.NewLoader(env)
	loader.CheckPolicy = policy.CheckDefault
	return settings{
		loader: loader, bundles: map[string]map[string][]byte{}, stale: true,
		deleted: sets.New[string](), withdrawing: sets.New[string](), suspicions: map[string]suspicion{},
	}
}

// setConfigMap takes nil for one that was deleted. The settings in it then stay: `kubectl replace --force` deletes it too.
func (s *settings) setConfigMap(name string, object *corev1.ConfigMap) {
	s.stale = true
	delete(s.bundles, name)
	if object == nil {
		if name == config.Name || name == networkconfig.ConfigMapName {
			s.deleted.Insert(name)
		}
		return
	}
	s.deleted.Delete(name)
	switch name {
	case config.Name:
		if !maps.Equal(dataOf(s.kourier), object.Data) {
			s.retrySuspects()
		}
		s.kourier = object
	case networkconfig.ConfigMapName:
		s.network = object
	}
	if _, isBundle := object.Labels[networking.TrustBundleLabelKey]; isBundle {
		s.bundles[name] = map[string][]byte{}
		maps.Copy(s.bundles[name], object.BinaryData)
		for key, text := range object.Data {
			s.bundles[name][key] = []byte(text)
		}
	}
}

func dataOf(object *corev1.ConfigMap) map[string]string {
	if object == nil {
		return nil
	}
	return object.Data
}

// routingSecret has the root of the backends' certificates.
func (c *Controller) routingSecret() types.NamespacedName {
	return types.NamespacedName{Namespace: c.Environment.SystemNamespace, Name: networkconfig.ServingRoutingCertName}
}

// trust gathers the roots that a configuration uses, and says which parts of them are left out.
func (c *Controller) trust(cfg *config.Config, routing types.NamespacedName) (trust proxy.Trust, problems []config.Problem) {
	if !cfg.InternalTLS && !cfg.VerifiesServers() {
		return trust, nil
	}
	read := func(key, what string, text []byte) string {
		roots, err := certificate.Roots(text)
		if err != nil {
			problems = append(problems, config.Problem{Key: key, Message: fmt.Sprintf("%s is not all used: %v", what, err)})
		}
		return roots
	}
	bundled, bundles := "", c.settings.bundles
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		for _, key := range slices.Sorted(maps.Keys(bundles[name])) {
			bundled += read(networking.TrustBundleLabelKey, fmt.Sprintf("key %q of the trust bundle %q", key, name), bundles[name][key])
		}
	}
	if cfg.InternalTLS {
		key, secret := networkconfig.SystemInternalTLSKey, c.index.secrets[routing]
		if secret.unreadable {
			problems = append(problems, config.Problem{Key: key, Message: key + ": " + secret.problem.Message})
		}
		trust.Backends = bundled + read(key, fmt.Sprintf("%s: ca.crt of Secret %q", key, routing), secret.authority)
	}
	if cfg.VerifiesServers() {
		system, _ := certificate.Roots(c.SystemRoots)
		trust.Remotes = bundled + system
	}
	return trust, problems
}

// applySettings puts a new configuration in force only when its Secrets have been read, so that no certificate is missing in between.
func (c *Controller) applySettings() {
	s := &c.settings
	s.stale = false
	cfg, problems := s.loader.Load(dataOf(s.kourier), dataOf(s.network))
	for _, name := range sets.List(s.deleted) {
		problems = append(problems, config.Problem{Key: name, Message: fmt.Sprintf("ConfigMap %s/%s has been deleted; keeping its last settings", cfg.SystemNamespace, name)})
	}
	s.awaitsBundles = c.holdBackForBundles(&cfg)
	var routing types.NamespacedName
	if cfg.InternalTLS {
		routing = c.routingSecret()
	}
	wanted := slices.DeleteFunc([]reference{{secretKind, cfg.PublicCertificate}, {secretKind, cfg.LocalCertificate}, {secretKind, routing}},
		func(ref reference) bool { return ref.name.Name == "" })
	s.awaitsSecrets = slices.ContainsFunc(wanted, c.index.unread)
	if (s.awaitsBundles && !c.running) || s.awaitsSecrets {
		c.index.refer(settingsUser, append(wanted, c.index.references[settingsUser]...))
		return
	}
	c.index.refer(settingsUser, wanted)

	trust, untrusted := c.trust(&cfg, routing)
	problems = append(problems, untrusted...)
	certificate := func(key string, secret types.NamespacedName) *certificate.Certificate {
		found, problem := c.index.certificate(secret)
		if secret.Name != "" && problem != nil {
			problems = append(problems, config.Problem{Key: key, Message: key + ": " + problem.Message})
		}
		return found
	}
	shared, trustsBackends := proxy.NewShared(&cfg, trust), trust.Backends != ""
	c.snapshot.Configure(snapshot.Settings{
		Config: &cfg, Shared: shared,
		Public: certificate("certs-secret-name", cfg.PublicCertificate), Local: certificate("cluster-cert-secret", cfg.LocalCertificate),
	})
	if !reflect.DeepEqual(s.config, &cfg) || s.trustsBackends != trustsBackends {
		c.marks.bulk.add(slices.Collect(maps.Keys(c.index.ingresses))...)
	}

	c.setProblems(problems)
	c.setGuesses(s.loader.Guesses())
	s.config, s.trustsBackends = &cfg, trustsBackends
	clear(s.withdrawing)
	c.findGateways()
}

// reportAwaitedSecret adds a problem that lasts until the settings are applied.
func (c *Controller) reportAwaitedSecret(name types.NamespacedName) {
	problem := config.Problem{Key: config.Name, Message: fmt.Sprintf(
		"the latest settings wait for Secret %q, which cannot be read; gateways that connect meanwhile keep their routes", name)}
	if !slices.Contains(c.settings.problems, problem) {
		c.setProblems(append(slices.Clip(c.settings.problems), problem))
	}
}

func (c *Controller) setProblems(problems []config.Problem) {
	for _, problem := range problems {
		if !slices.Contains(c.settings.problems, problem) {
			c.Log.Warnw("A setting is not used as written", "key", problem.Key, "problem", problem.Message)
		}
	}
	c.Metrics.InvalidSettings(len(problems))
	c.settings.problems = problems
}

func (c *Controller) setGuesses(guesses config.Guesses) {
	s := &c.settings
	if len(guesses.Keys) > 0 && !slices.Equal(guesses.Keys, s.guesses.Keys) {
		c.Log.Errorw("A setting has had no good value since the start. Until it is mended or emptied, running gateways keep their routes, and new ones may wait",
			"keys", guesses.Keys)
	}
	s.guesses = guesses
	c.Metrics.RoutesHeld(s.holdsRoutes())
}

package controller

import (
	"cmp"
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
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/pkg/config"
)

// settings is the configuration, and what it comes from.
type settings struct {
	*core
	watches *watches
	issuers *issuers
	loader  *config.Loader
	// kourier and network are the last versions seen, or nil. deleted has the names of those that have gone since.
	kourier, network *corev1.ConfigMap
	deleted          sets.Set[string]
	// bundles has the files of each trust bundle, by their keys.
	bundles   map[string]map[string][]byte
	entrances entrances
	stale     bool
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

func newSettings(shared *core, w *watches, i *issuers) *settings {
	loader := config.NewLoader(shared.Environment)
	loader.CheckPolicy = policy.CheckDefault
	return &settings{
		core: shared, watches: w, issuers: i, loader: loader, bundles: map[string]map[string][]byte{}, stale: true,
		deleted: sets.New[string](), entrances: entrances{hides: map[string]bool{}}, withdrawing: sets.New[string](), suspicions: map[string]suspicion{},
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

// setService takes those of the gateways' namespace, and nil for one that was deleted.
func (s *settings) setService(name string, service *corev1.Service) {
	before := s.entrances.hiding()
	s.entrances.note(name, service, s.Environment.Ports)
	s.stale = s.stale || s.entrances.hiding() != before
}

func dataOf(object *corev1.ConfigMap) map[string]string {
	if object == nil {
		return nil
	}
	return object.Data
}

// routingSecret has the root of the backends' certificates.
func (s *settings) routingSecret() types.NamespacedName {
	return types.NamespacedName{Namespace: s.Environment.SystemNamespace, Name: networkconfig.ServingRoutingCertName}
}

// trust gathers the roots that a configuration uses, and says which parts of them are left out.
func (s *settings) trust(cfg *config.Config, routing types.NamespacedName) (trust proxy.Trust, problems []config.Problem) {
	callsServers := cfg.VerifiesServers() || cfg.FetchesKeys()
	if !cfg.InternalTLS && !callsServers {
		return trust, nil
	}
	read := func(key, what string, text []byte) string {
		roots, err := certificate.Roots(text)
		if err != nil {
			problems = append(problems, config.Problem{Key: key, Message: fmt.Sprintf("%s is not all used: %v", what, err)})
		}
		return roots
	}
	bundled, bundles := "", s.bundles
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		for _, key := range slices.Sorted(maps.Keys(bundles[name])) {
			bundled += read(networking.TrustBundleLabelKey, fmt.Sprintf("key %q of the trust bundle %q", key, name), bundles[name][key])
		}
	}
	if cfg.InternalTLS {
		key, secret := networkconfig.SystemInternalTLSKey, s.index.secrets[routing]
		if secret.unreadable {
			problems = append(problems, config.Problem{Key: key, Message: key + ": " + secret.problem.Message})
		}
		trust.Backends = bundled + read(key, fmt.Sprintf("%s: ca.crt of Secret %q", key, routing), secret.authority)
	}
	if callsServers {
		system, _ := certificate.Roots(s.SystemRoots)
		trust.Remotes = bundled + system
	}
	return trust, problems
}

// apply puts a new configuration in force only when its Secrets have been read, so that no certificate is missing in between.
func (s *settings) apply() {
	s.stale = false
	cfg, problems := s.loader.Load(dataOf(s.kourier), dataOf(s.network))
	for _, name := range sets.List(s.deleted) {
		problems = append(problems, config.Problem{Key: name, Message: fmt.Sprintf("ConfigMap %s/%s has been deleted; keeping its last settings", cfg.SystemNamespace, name)})
	}
	if name := s.entrances.hiding(); name != "" {
		cfg.HidingService = cfg.GatewayNamespace + "/" + name
	}
	s.awaitsBundles = s.holdBackForBundles(&cfg)
	var routing types.NamespacedName
	if cfg.InternalTLS {
		routing = s.routingSecret()
	}
	wanted := slices.DeleteFunc([]reference{{secretKind, cfg.PublicCertificate}, {secretKind, cfg.LocalCertificate}, {secretKind, routing}},
		func(ref reference) bool { return ref.name.Name == "" })
	s.awaitsSecrets = slices.ContainsFunc(wanted, s.index.unread)
	if (s.awaitsBundles && !s.running) || s.awaitsSecrets {
		s.index.refer(settingsUser, append(wanted, s.index.references[settingsUser]...))
		return
	}
	s.index.refer(settingsUser, wanted)

	trust, untrusted := s.trust(&cfg, routing)
	problems = append(problems, untrusted...)
	certificate := func(key string, secret types.NamespacedName) *certificate.Certificate {
		found, problem := s.index.certificate(secret)
		if secret.Name != "" && problem != nil {
			problems = append(problems, config.Problem{Key: key, Message: key + ": " + problem.Message})
		}
		return found
	}
	shared, trustsBackends := proxy.NewShared(&cfg, trust), trust.Backends != ""
	s.snapshot.Configure(snapshot.Settings{
		Config: &cfg, Shared: shared,
		Public: certificate("certs-secret-name", cfg.PublicCertificate), Local: certificate("cluster-cert-secret", cfg.LocalCertificate),
	})
	s.issuers.configure(cfg.Issuers, trust.Remotes)
	if !reflect.DeepEqual(s.config, &cfg) || s.trustsBackends != trustsBackends {
		s.marks.bulk.add(s.index.owners()...)
	}

	s.setProblems(problems)
	s.setGuesses(s.loader.Guesses())
	s.config, s.trustsBackends = &cfg, trustsBackends
	clear(s.withdrawing)
}

// reportAwaitedSecret adds a problem that lasts until the settings are applied.
func (s *settings) reportAwaitedSecret(name types.NamespacedName) {
	problem := config.Problem{Key: config.Name, Message: fmt.Sprintf(
		"the latest settings wait for Secret %q, which cannot be read; gateways that connect meanwhile keep their routes", name)}
	if !slices.Contains(s.problems, problem) {
		s.setProblems(append(slices.Clip(s.problems), problem))
	}
}

func (s *settings) setProblems(problems []config.Problem) {
	for _, problem := range problems {
		if !slices.Contains(s.problems, problem) {
			s.Log.Warnw("A setting is not used as written", "key", problem.Key, "problem", problem.Message)
		}
	}
	s.Metrics.InvalidSettings(len(problems))
	s.problems = problems
}

func (s *settings) setGuesses(guesses config.Guesses) {
	if len(guesses.Keys) > 0 && !slices.Equal(guesses.Keys, s.guesses.Keys) {
		s.Log.Errorw("A setting has had no good value since the start. Until it is mended or emptied, running gateways keep their routes, and new ones may wait",
			"keys", guesses.Keys)
	}
	s.guesses = guesses
	s.Metrics.RoutesHeld(s.holdsRoutes())
}

// holdBackForBundles takes back each new setting that verifies a server which the old ones did not, while its root
// may be in a trust bundle that has not been seen. It reports whether there was one.
func (s *settings) holdBackForBundles(next *config.Config) (held bool) {
	if !s.watches.anyLags(source.TrustBundles) {
		return false
	}
	old := cmp.Or(s.config, &config.Config{})
	if next.InternalTLS && !old.InternalTLS {
		next.InternalTLS, held = false, true
	}
	if next.Authorization.TLS && next.Authorization.Server != old.Authorization.Server {
		next.Authorization, held = old.Authorization, true
	}
	if next.Tracing.TLS && next.Tracing.Server != old.Tracing.Server {
		next.Tracing, held = old.Tracing, true
	}
	return held
}

// areAbsent reports whether config-kourier is needed, and known not to exist. It may be half way through
// `kubectl replace --force`, and the defaults would lift the authorizer and every enforced policy.
func (s *settings) areAbsent() bool {
	return s.AwaitsSettings && s.watches.synced && s.kourier == nil && !s.watches.anyLags(source.KourierConfig)
}

// reportAbsence is for the time before any settings are applied.
func (s *settings) reportAbsence() {
	if s.areAbsent() {
		s.setProblems([]config.Problem{{Key: config.Name, Message: fmt.Sprintf(
			"ConfigMap %s/%s does not exist, and nothing is served until it does; it may be empty", s.Environment.SystemNamespace, config.Name)}})
	}
}

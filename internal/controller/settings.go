package controller

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// sharedLinger outlasts the draining listeners that still call a former authorizer or collector.
const sharedLinger = time.Minute

// settings is the configuration, and what it comes from.
type settings struct {
	loader           *config.Loader
	kourier, network map[string]string
	bundles          map[string][][]byte
	stale            bool
	// fallingBack is set from a rejection until the listeners that answer it are built.
	fallingBack bool

	// config is nil until it is first applied, and is replaced rather than changed.
	config   *config.Config
	problems []config.Problem
	shared   generator.Shared
	// secrets are those that the settings refer to.
	secrets []types.NamespacedName
}

func newSettings(env config.Environment) settings {
	return settings{loader: config.NewLoader(env), bundles: map[string][][]byte{}, stale: true}
}

func (c *Controller) setConfigMap(name types.NamespacedName, object *corev1.ConfigMap) {
	if name.Namespace != c.Environment.SystemNamespace {
		return
	}
	if object == nil {
		object = &corev1.ConfigMap{}
	}
	s := &c.settings
	s.stale = true
	switch name.Name {
	case config.Name:
		s.kourier = object.Data
	case networkconfig.ConfigMapName:
		s.network = object.Data
	}
	delete(s.bundles, name.Name)
	if _, isBundle := object.Labels[networking.TrustBundleLabelKey]; isBundle {
		for _, key := range slices.Sorted(maps.Keys(object.Data)) {
			s.bundles[name.Name] = append(s.bundles[name.Name], []byte(object.Data[key]))
		}
	}
}

// applySettings reports whether there is a configuration to translate with. A new one takes
// effect only when its Secrets have been read, so that no certificate is missing in between.
func (c *Controller) applySettings() bool {
	s := &c.settings
	if !s.stale {
		return s.config != nil
	}
	s.stale = false
	cfg, problems := s.loader.Load(s.kourier, s.network)
	routing := types.NamespacedName{Namespace: cfg.SystemNamespace, Name: networkconfig.ServingRoutingCertName}
	if !cfg.InternalTLS {
		routing.Name = ""
	}
	wanted := slices.DeleteFunc([]types.NamespacedName{cfg.PublicCertificate, cfg.LocalCertificate, routing},
		func(name types.NamespacedName) bool { return name.Name == "" })
	allRead := true
	for _, name := range wanted {
		allRead = c.followSecret(name).read && allRead
	}
	if !allRead {
		relist(&s.secrets, slices.Concat(s.secrets, wanted))
		return s.config != nil
	}

	before, trusted := s.config, s.shared.TrustsBackends
	s.config, s.fallingBack = &cfg, false
	for _, name := range relist(&s.secrets, wanted) {
		c.tidySecret(name)
	}
	c.translateShared(routing)
	c.reportSettings(problems)
	c.serverNames.stale = true
	if cfg.Standalone {
		c.Prober.SetGateways([]netip.Addr{dialable(cfg.ListenAddresses[0])})
	}
	if before == nil || !reflect.DeepEqual(*before, cfg) || trusted != s.shared.TrustsBackends {
		c.staleTables.Insert(envoy.FallbackTable)
		for name, secret := range c.secrets.byName {
			c.publishSecret(name, secret)
		}
		for _, ing := range c.ingresses {
			c.bulk.Insert(ing)
		}
	}
	return true
}

func dialable(listening netip.Addr) netip.Addr {
	switch listening {
	case netip.IPv4Unspecified():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	default:
		return listening
	}
}

func (c *Controller) translateShared(routing types.NamespacedName) {
	s := &c.settings
	trust := generator.Trust{System: c.SystemRoots}
	if secret := c.secrets.byName[routing]; secret != nil {
		trust.Routing = secret.authority
	}
	for _, name := range slices.Sorted(maps.Keys(s.bundles)) {
		trust.Bundles = append(trust.Bundles, s.bundles[name]...)
	}

	for _, cluster := range s.shared.Clusters {
		c.remove(xds.Cluster, cluster.GetName())
	}
	for _, secret := range s.shared.Secrets {
		c.remove(xds.Secret, secret.GetName())
	}
	s.shared = generator.TranslateShared(s.config, trust)
	for _, cluster := range s.shared.Clusters {
		r := xds.Encode(cluster)
		r.Linger = sharedLinger
		c.put(r)
	}
	for _, secret := range s.shared.Secrets {
		c.put(xds.Encode(secret))
	}
}

func (c *Controller) reportSettings(problems []config.Problem) {
	s := &c.settings
	check := func(key string, name types.NamespacedName) {
		if secret := c.secrets.byName[name]; name.Name != "" && secret.problem != nil {
			problems = append(problems, config.Problem{Key: key, Message: key + ": " + secret.problem.Message})
		}
	}
	check("certs-secret-name", s.config.PublicCertificate)
	check("cluster-cert-secret", s.config.LocalCertificate)

	for _, problem := range problems {
		if !slices.Contains(s.problems, problem) {
			c.Log.Warnw("A setting is not used as written", "key", problem.Key, "problem", problem.Message)
		}
	}
	s.problems = problems
	c.Metrics.InvalidSettings(len(problems))
}

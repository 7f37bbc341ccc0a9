package config_test

import (
	"testing"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

// FuzzLoad sets two keys over a configuration that has every feature on, so that each value reaches a message.
func FuzzLoad(f *testing.F) {
	keys := config.Keys()
	for i, key := range keys {
		f.Add(uint8(i), key.Default, uint8(i+1), "\x00%\n\xff")
	}
	for i, value := range []string{"[::1]:443", "https://a.b/c%20d", "::, fe80::1%eth0", "1.5Mi", "Cookie,X-User", "1ns", "1e-9"} {
		f.Add(uint8(i), value, uint8(len(keys)-i), value)
	}
	certificates := proxy.Certificates{Default: "ns/secret"}
	trust := proxy.Trust{Remotes: string(fixture.NewCertificate("root").PEM)}

	f.Fuzz(func(t *testing.T, key uint8, value string, otherKey uint8, otherValue string) {
		written := data{"extauthz-host": "auth:9000", "extauthz-protocol": "https", "tracing-endpoint": "otel"}
		written[keys[int(key)%len(keys)].Name] = value
		written[keys[int(otherKey)%len(keys)].Name] = otherValue
		cfg, _ := newLoader(t, nil).Load(written, data{"system-internal-tls": value})

		for _, listener := range proxy.Listeners(&cfg, certificates, proxy.Certificates{}, envoy.Tier(key%3)) {
			fixture.MustBeValid(t, listener)
		}
		shared := proxy.NewShared(&cfg, trust)
		for _, cluster := range shared.Clusters {
			fixture.MustBeValid(t, cluster)
		}
		for _, secret := range shared.Secrets {
			fixture.MustBeValid(t, secret)
		}
	})
}

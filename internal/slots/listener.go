package slots

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	echov3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/echo/v3"
	hashingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/consistent_hashing/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/wire"
)

// routing is what one gateway's listener has. It does not change.
type routing struct {
	set setID
	// byName has the names and wildcards that the hash does not decide. Each leads to a secret's own chain, or past a wildcard to a shared one.
	byName   map[string]string
	fallback string
	own      map[string]reason
	version  string
}

// describe returns a version with all that another replica needs to go on from here; see parseVersion.
func (r *routing) describe(generation proxy.Generation) string {
	var own [noRoom + 1][]string
	for _, secret := range slices.Sorted(maps.Keys(r.own)) {
		own[r.own[secret]] = append(own[r.own[secret]], secret)
	}
	digest := sha256.Sum256(fmt.Append(nil, r.fallback, r.byName)) // A map is printed in order.
	return fmt.Sprintf("%s %s %s %s %x", r.set, generation, strings.Join(own[cannotShare], ","), strings.Join(own[noRoom], ","), digest[:12])
}

func parseVersion(version string) (id setID, generation proxy.Generation, own map[string]reason, ok bool) {
	parts := strings.Split(version, " ")
	if id, ok = parseSetID(parts[0]); !ok || len(parts) != 5 {
		return id, "", nil, false
	}
	own = map[string]reason{}
	for why, list := range map[reason]string{cannotShare: parts[2], noRoom: parts[3]} {
		for secret := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' }) {
			own[secret] = why
		}
	}
	return id, proxy.Generation(parts[1]), own, true
}

func sharedChain(set string, chain int) string { return set + ".shared" + strconv.Itoa(chain) }

func (r *routing) leadsToSlot(name string) bool {
	for _, pattern := range hosts.Patterns(name) {
		if chain, found := r.byName[pattern]; found {
			return chain == sharedChain(r.set.String(), r.set.chainOf(name))
		}
	}
	return true
}

// build returns the part of a listener that has its chains and its matcher.
func (r *routing) build(chains proxy.Chains) *listenerv3.Listener {
	set, listener := r.set.String(), &listenerv3.Listener{}
	for _, secret := range slices.Sorted(maps.Keys(r.own)) {
		listener.FilterChains = append(listener.FilterChains, chains.New(secret, secret))
	}
	for slot := range trialSlots {
		trial := chains.New(slotName(set, slot), slotName(set, slot))
		trial.Filters = []*listenerv3.Filter{proxy.DiscoveredFilter(gate(set))}
		listener.FilterChains = append(listener.FilterChains, trial)
	}
	for chain := range r.set.chains {
		secrets := []string{slotName(set, defaultSlot)}
		for slot, end := r.set.slotsOf(chain); slot < end; slot++ {
			secrets = append(secrets, slotName(set, slot))
		}
		listener.FilterChains = append(listener.FilterChains, chains.New(sharedChain(set, chain), secrets...))
	}

	// Every hash is at least 0, so this asks only for a name. For a client that gives none, Envoy would try all the certificates of a chain.
	named := wire.When(r.hashIsAtLeast(0), r.byHash(chains, 0, r.set.chains))
	if r.fallback != "" {
		named.OnNoMatch = chains.Use(r.fallback)
	}
	listener.FilterChainMatcher = chains.Matcher(r.byName, wire.Nested(named))
	return listener
}

// byHash is a binary search among a range of shared chains.
func (r *routing) byHash(chains proxy.Chains, first, end int) *xdsmatcherv3.Matcher_OnMatch {
	if end-first == 1 {
		return chains.Use(sharedChain(r.set.String(), first))
	}
	middle := (first + end) / 2
	halves := wire.When(r.hashIsAtLeast(middle), r.byHash(chains, middle, end))
	halves.OnNoMatch = r.byHash(chains, first, middle)
	return wire.Nested(halves)
}

func (r *routing) hashIsAtLeast(chain int) *wire.Predicate {
	return proxy.ServerNameMeets(&hashingv3.ConsistentHashing{Threshold: uint32(chain), Modulo: uint32(r.set.chains)})
}

// gate is a filter that only the trial chains name, and that never runs. A listener does not start without it, so it is sent once
// the slots are filled. Withholding the slots' own answers would not do: Envoy stops waiting for all secrets when it rejects one.
func gate(set string) *corev3.TypedExtensionConfig { return wire.Extension(set, &echov3.Echo{}) }

// placeholder takes the place of a certificate that has gone, since Envoy ignores the removal of a secret. It also stands for a
// default certificate where there is none. Its key is no secret, and signs nothing: it may use only an algorithm for another kind of key,
// so each handshake that chooses it fails.
var placeholder = sync.OnceValue(func() *tlsv3.Secret {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "an empty slot"}, DNSNames: []string{"invalid"},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
	}
	// Neither can fail with these values.
	leaf, _ := x509.CreateCertificate(nil, template, template, key.Public(), key)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	inPEM := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	secret := proxy.NewCertificateSecret("", inPEM("CERTIFICATE", leaf), inPEM("PRIVATE KEY", private), false)
	secret.GetTlsCertificate().TlsParams = &tlsv3.TlsParameters{SignatureAlgorithms: []string{"rsa_pss_rsae_sha512"}}
	return secret
})

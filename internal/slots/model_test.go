package slots

import (
	"cmp"
	"crypto/x509"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func TestMain(m *testing.M) {
	// The command line overrides these: -rapid.seed=0 -rapid.checks=100000 explores further.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// modelSlots gives each chain two, so that three names overflow it.
const modelSlots = 10

// namesIn returns some server names of one chain.
func namesIn(chain, count int) (names []string) {
	for i := 0; len(names) < count; i++ {
		if name := fmt.Sprintf("h%d.example.com", i); shapeFor(modelSlots).chainOf(name) == chain {
			names = append(names, name)
		}
	}
	return names
}

var modelNames = slices.Concat(namesIn(0, 4), namesIn(1, 2))

// listing returns a content whose certificate has these alternative names.
func listing(secret, version string, names ...string) *Content {
	issued := (*fixture.Certificate)(nil).IssueWith(modelKey, func(c *x509.Certificate) { c.DNSNames, c.Subject.CommonName = names, "common" })
	object := fixture.Namespace("ns").Secret(secret, issued)
	parsed, _ := certificate.Parse(fixture.NameOf(object), object)
	return &Content{Secret: secret, Version: version, Certificate: parsed}
}

var modelKey = fixture.NewCertificate().Key

// TestNoHostIsShownAnothersCertificate lets rapid choose every interleaving of edits, responses, listeners and reconnections.
// At each step a name must be shown something that was meant for it since the gateway was last up to date.
func TestNoHostIsShownAnothersCertificate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.settle()
		t.Repeat(map[string]func(*rapid.T){
			"give": w.give, "renew": w.renew, "take": w.take, "wildcard": w.toggleWildcard, "default": w.changeDefault,
			"secrets": func(*rapid.T) { w.exchangeSecrets() },
			"more": func(t *rapid.T) {
				for range rapid.IntRange(2, 6).Draw(t, "steps") {
					w.exchangeSecrets()
				}
			},
			"listener":  func(*rapid.T) { w.sendListener() },
			"edit":      func(*rapid.T) { w.generation++ },
			"takeover":  func(*rapid.T) { w.takeOver() },
			"release":   func(*rapid.T) { w.release() },
			"reconnect": func(*rapid.T) { w.reconnect() },
			"settle":    func(*rapid.T) { w.settle() },
			"":          func(*rapid.T) { w.check() },
		})
		w.settle()
	})
}

// modelSlot is a secret in Envoy. A rejected one replaces the content and leaves the version.
type modelSlot struct {
	version string
	content *Content
}

// world is a store, a stream and a gateway.
type world struct {
	t        rapid.TB
	byName   map[string]string
	fallback string
	count    uint32
	plan     *Plan
	store    map[string]*Content
	// versions has every content so far, and bad the versions that Envoy rejects.
	versions map[string]*Content
	bad      sets.Set[string]
	// stale has the secrets of which the gateway may have a newer version.
	stale sets.Set[string]
	// meant has what each name may be shown.
	meant map[string]sets.Set[string]

	stream  *Gateway
	changed sets.Set[string]
	// due is the response on its way to the gateway, and answer that gateway's on its way back.
	due    []Secret
	answer func()

	slots           map[string]modelSlot
	active, warming *routing
	listenerVersion string
	// generation counts the edits that call for new slots, and started has the sets whose gates have opened.
	generation int
	started    sets.Set[string]
}

const theDefault = "default"

// newWorld has a gateway that has been sent nothing.
func newWorld(t rapid.TB) *world {
	w := &world{
		t: t, count: modelSlots, byName: map[string]string{}, store: map[string]*Content{}, versions: map[string]*Content{}, bad: sets.New[string](),
		slots: map[string]modelSlot{}, meant: map[string]sets.Set[string]{}, started: sets.New[string](),
	}
	for _, name := range modelNames {
		w.meant[name] = sets.New[string]()
	}
	w.publish()
	w.reconnect()
	return w
}

func (w *world) issue(secret string, names ...string) {
	w.store[secret] = listing(secret, fmt.Sprint("v", len(w.versions)), names...)
	w.versions[w.store[secret].Version] = w.store[secret]
	w.changed.Insert(secret)
}

// issueFor adds names of every awkward kind.
func (w *world) issueFor(t *rapid.T, secret, name string) {
	others := slices.Concat(modelNames, []string{"*.example.com", ".example.com"})
	w.issue(secret, append(rapid.SliceOfN(rapid.SampledFrom(others), 0, 2).Draw(t, "other names"), name)...)
}

func (w *world) give(t *rapid.T) {
	name, secret := rapid.SampledFrom(modelNames).Draw(t, "name"), fmt.Sprint("s", len(w.versions))
	w.issueFor(t, secret, name)
	w.byName[name] = secret
	if rapid.Bool().Draw(t, "for a second name") {
		w.byName[rapid.SampledFrom(modelNames).Draw(t, "second name")] = secret
	}
	w.publish()
}

func (w *world) renew(t *rapid.T) {
	name := rapid.SampledFrom(modelNames).Draw(t, "name")
	if secret := w.byName[name]; secret != "" {
		w.issueFor(t, secret, name)
		if rapid.IntRange(0, 3).Draw(t, "flaw") == 0 {
			w.bad.Insert(w.store[secret].Version)
			for other := range w.byName {
				if w.byName[other] == secret { // It may have had no good version on the gateway yet.
					w.meant[other].Insert(theDefault)
				}
			}
		}
		w.follow()
	}
}

func (w *world) take(t *rapid.T) {
	delete(w.byName, rapid.SampledFrom(modelNames).Draw(t, "name"))
	w.publish()
}

func (w *world) toggleWildcard(*rapid.T) {
	const wildcard = "*.example.com"
	if w.byName[wildcard] != "" {
		delete(w.byName, wildcard)
	} else {
		w.byName[wildcard] = fmt.Sprint("s", len(w.versions))
		w.issue(w.byName[wildcard], wildcard)
	}
	w.publish()
}

func (w *world) changeDefault(t *rapid.T) {
	if w.fallback = rapid.SampledFrom([]string{"", theDefault}).Draw(t, "default"); w.fallback != "" {
		w.issue(theDefault, rapid.SampledFrom(append(modelNames[:2:2], "*.example.com")).Draw(t, "its name"))
	}
	w.publish()
}

func (w *world) publish() {
	used := sets.New(slices.Collect(maps.Values(w.byName))...).Insert(w.fallback)
	maps.DeleteFunc(w.store, func(secret string, _ *Content) bool { return !used.Has(secret) })
	w.plan = NewPlan(&config.Config{CertificateSlots: w.count}, proxy.Certificates{ByName: maps.Clone(w.byName), Default: w.fallback})
	if w.stream != nil {
		for _, name := range modelNames {
			w.meant[name].Insert(w.planned(name))
		}
		w.follow()
	}
}

func (w *world) planned(name string) string {
	return cmp.Or(w.byName[name], w.byName["*.example.com"], theDefault)
}

// follow does what a stream does each time it wakes.
func (w *world) follow() {
	w.stream.Follow(w.plan, w.changed)
	w.changed = sets.New[string]()
	w.stream.Reroute(w.started.Has)
	if gate := w.stream.Gate(w.listenerVersion); gate != nil {
		w.started.Insert(gate.GetName())
	}
}

func (w *world) reconnect() {
	w.stream = NewGateway(func(secret string) (*Content, bool) { return w.store[secret], w.stale.Has(secret) })
	w.due, w.answer = nil, nil
	w.stream.Resume(w.listenerVersion)
	w.follow()
	for name, slot := range w.slots {
		w.stream.Subscribe(name, slot.version)
	}
	w.follow()
}

// exchangeSecrets takes one of the three steps of a response, and reports whether there was any to take.
func (w *world) exchangeSecrets() (busy bool) {
	switch answer := w.answer; {
	case answer != nil:
		w.answer = nil
		answer()
		w.follow()
	case w.stream.AwaitsAnswer():
		w.apply()
	default:
		w.due, _, busy = w.stream.Next()
		return busy
	}
	return true
}

func (w *world) exchangeAll() {
	for steps := 0; w.exchangeSecrets(); steps++ {
		if steps > 10_000 {
			w.t.Fatal("the responses do not end")
		}
	}
}

func (w *world) apply() {
	w.due = slices.DeleteFunc(w.due, func(secret Secret) bool {
		_, subscribed := w.slots[secret.Name]
		return !subscribed
	})
	for _, secret := range w.due {
		var content *Content
		if o := occupantIn(secret.Version); !o.vacant() {
			content = w.versions[o.content.Version]
		}
		old := w.slots[secret.Name]
		w.slots[secret.Name] = modelSlot{old.version, content}
		if content != nil && content != old.content && w.bad.Has(content.Version) {
			w.answer = func() { w.stream.Rejected() }
			return
		}
	}
	for _, secret := range w.due {
		w.slots[secret.Name] = modelSlot{secret.Version, w.slots[secret.Name].content}
	}
	w.answer = func() { w.stream.Accepted() }
}

func (w *world) sendListener() {
	bare := &listenerv3.Listener{FilterChains: []*listenerv3.FilterChain{{Name: fmt.Sprint("none@a-", w.generation)}}}
	version, build := w.stream.Listener(w.plan, bare)
	if build == nil || version == w.listenerVersion {
		return
	}
	w.warming, w.listenerVersion = w.stream.current.routing, version
	for slot := range w.warming.set.slots() {
		name := slotName(w.warming.set.String(), slot)
		if _, has := w.slots[name]; !has {
			w.slots[name] = modelSlot{}
			w.stream.Subscribe(name, "")
		}
	}
	w.dropUnusedSlots()
}

func (w *world) takeOver() {
	if w.warming != nil && w.started.Has(w.warming.set.String()) {
		w.active, w.warming = w.warming, nil
		w.dropUnusedSlots()
	}
}

func (w *world) dropUnusedSlots() {
	for name := range w.slots {
		set, _, _ := parseSlotName(name)
		if !slices.ContainsFunc([]*routing{w.active, w.warming}, func(r *routing) bool { return r != nil && r.set.String() == set }) {
			delete(w.slots, name)
			w.stream.Unsubscribe(name)
		}
	}
	w.follow()
}

func (w *world) release() {
	if w.sendListener(); w.warming == nil {
		w.stream.Release(w.listenerVersion)
		w.follow()
	}
}

// shown returns the secrets that Envoy may choose for a name, which depends on their kinds of key.
func (w *world) shown(name string) (secrets []string) {
	r := w.active
	set, chain := r.set.String(), r.set.chainOf(name)
	for _, pattern := range hosts.Patterns(name) {
		if to := r.byName[pattern]; to == sharedChain(set, chain) {
			break
		} else if to != "" {
			return []string{to}
		}
	}
	first, end := r.set.slotsOf(chain)
	for slot := defaultSlot; slot < end; slot = max(slot+1, first) {
		content := w.slots[slotName(set, slot)].content
		if content == nil {
			continue
		}
		if w.bad.Has(content.Version) || (slot != defaultSlot && content.Certificate.LiteralNames() == nil) {
			w.t.Fatalf("slot %d has %s, which spoils its chain", slot, content.Version)
		}
		if slices.Contains(content.Certificate.Names(), name) {
			secrets = append(secrets, content.Secret)
		}
	}
	if len(secrets) == 0 {
		return []string{theDefault}
	}
	return secrets
}

func (w *world) check() {
	for _, name := range modelNames {
		if shown := w.shown(name); !w.meant[name].HasAll(shown...) {
			w.t.Fatalf("%s is shown %v, and only %v were meant for it", name, shown, sets.List(w.meant[name]))
		}
	}
}

// settle first renews what Envoy rejects, as the controller goes back to a good version.
func (w *world) settle() {
	w.exchangeAll()
	for secret, content := range w.store {
		if w.bad.Has(content.Version) {
			w.issue(secret, content.Certificate.Names()...)
		}
	}
	w.follow()
	for range 3 {
		w.exchangeAll()
		w.sendListener()
		w.takeOver()
		w.release()
	}
	w.meant = map[string]sets.Set[string]{}
	for _, name := range modelNames {
		w.meant[name] = sets.New(w.planned(name))
	}
	w.check()
	for name, slot := range w.slots {
		if c := slot.content; c != nil && (c != w.store[c.Secret] || !strings.HasSuffix(slot.version, c.Version)) {
			w.t.Fatalf("%s still has the key of %s %s", name, c.Secret, c.Version)
		}
	}

	// A restart of the controller now moves nothing.
	version, held := w.listenerVersion, maps.Clone(w.slots)
	w.reconnect()
	w.exchangeAll()
	if w.sendListener(); w.listenerVersion != version || !maps.Equal(w.slots, held) {
		w.t.Fatalf("a reconnection has changed the slots, or the listener from %q to %q", version, w.listenerVersion)
	}
}

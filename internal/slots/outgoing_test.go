package slots

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/test/fixture"
)

// fillingWorld has a listener that serves two hosts, and its successor, whose slots are still empty.
func fillingWorld(t *testing.T) (w *world, host, neighbour string) {
	w, host, neighbour = newWorld(t), modelNames[0], modelNames[1]
	w.serve(host)
	w.serve(neighbour)
	w.settle()
	w.startFill()
	return w, host, neighbour
}

// startFill makes an edit that calls for new slots, and sends their listener.
func (w *world) startFill() {
	w.generation++
	w.sendListener()
}

// handOver gives a name to the Secret "new".
func (w *world) handOver(name string, others ...string) {
	w.issue("new", append(others, name)...)
	w.byName[name] = "new"
	w.publish()
}

func TestAHostChangesHandsWhileNewSlotsFill(t *testing.T) {
	for _, reconnects := range []bool{false, true} {
		w, host, neighbour := fillingWorld(t)
		w.handOver(host)
		delete(w.byName, neighbour)
		w.publish()
		if reconnects {
			w.reconnect()
		}
		w.exchangeAll()
		fixture.Equal(t, "what the two are shown", fmt.Sprint(w.shown(host), w.shown(neighbour)), "[new] [default]")
		w.settle()
	}
}

func TestAHostThatNeedsAnotherChainWaitsForTheNewListener(t *testing.T) {
	for name, edit := range map[string]func(w *world, host, neighbour string){
		"its own": func(w *world, host, neighbour string) { w.handOver(host, neighbour) },
		"a wildcard's": func(w *world, host, _ string) {
			delete(w.byName, host)
			w.toggleWildcard(nil)
		},
		// The certificate fits, but it would be shown only until the new listener took over.
		"its own, for a second name": func(w *world, host, _ string) {
			w.byName[modelNames[4]] = "new"
			w.handOver(host)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, host, neighbour := fillingWorld(t)
			edit(w, host, neighbour)
			w.exchangeAll()
			fixture.Equal(t, "what the two are shown", fmt.Sprint(w.shown(host), w.shown(neighbour)), fmt.Sprint([]string{host}, []string{neighbour}))
			w.settle()
		})
	}
}

func TestAHostIsNotHandedOverWhileTheNewListenerLeadsItElsewhere(t *testing.T) {
	w, host, neighbour := newWorld(t), modelNames[0], modelNames[1]
	w.serve(host)
	w.settle()
	w.issue(host, host, neighbour)
	w.startFill()
	w.handOver(host)
	w.exchangeAll()
	fixture.Equal(t, "what the old listener shows", fmt.Sprint(w.shown(host)), "["+host+"]")
	w.settle()
}

func TestAHostComesBackWhileNewSlotsFill(t *testing.T) {
	for _, reconnects := range []bool{false, true} {
		w, host, _ := fillingWorld(t)
		delete(w.byName, host)
		w.publish()
		w.exchangeAll()
		if reconnects {
			w.reconnect()
		}
		w.handOver(host)
		w.serve(modelNames[4])
		w.exchangeAll()
		fixture.Equal(t, "what it and a new host are shown", fmt.Sprint(w.shown(host), w.shown(modelNames[4])), "[new] ["+modelNames[4]+"]")
		w.settle()
	}
}

func TestAHostIsHandedOverWhenItsSecretComesLate(t *testing.T) {
	w, host, _ := fillingWorld(t)
	w.byName[host] = "new"
	w.publish()
	w.issue("new", host)
	w.follow()
	w.exchangeAll()
	fixture.Equal(t, "what it is shown", fmt.Sprint(w.shown(host)), "[new]")
}

func TestAHostUnderAWildcardChangesHandsWhileNewSlotsFill(t *testing.T) {
	w, host := newWorld(t), modelNames[0]
	w.serve(host)
	w.toggleWildcard(nil)
	w.settle()
	w.startFill()
	w.handOver(host)
	w.exchangeAll()
	fixture.Equal(t, "what it is shown", fmt.Sprint(w.shown(host)), "[new]")
}

func TestOutgoingSlotsTakeNothingThatFitsOnlyTheNewOnes(t *testing.T) {
	w, host, neighbour := fillingWorld(t)
	w.count = 1300
	w.publish()
	w.sendListener()
	w.handOver(host, neighbour)
	w.exchangeAll()
	fixture.Equal(t, "it fits the new slots", w.stream.current.willShow(host, "new"), true)
	fixture.Equal(t, "what its old neighbour is shown", fmt.Sprint(w.shown(neighbour)), "["+neighbour+"]")
}

func TestOutgoingSlotsAndTheirDefaultCertificateShareNoName(t *testing.T) {
	w, host := newWorld(t), modelNames[0]
	w.serve(host)
	w.serveDefault("other.example.org")
	w.settle()
	w.startFill()
	inDefault := func() *Content { return w.slots[slotName(w.active.set.String(), defaultSlot)].content }

	first := w.store[theDefault]
	w.issue(theDefault, host)
	w.follow()
	w.exchangeAll()
	fixture.Equal(t, "the default certificate while the host has a slot", inDefault(), first)
	delete(w.byName, host)
	w.publish()
	w.exchangeAll()
	fixture.Equal(t, "the default certificate once it has gone", inDefault(), w.store[theDefault])

	// The old listener cannot learn of a default certificate in another Secret.
	w.fallback = "next"
	w.issue("next", "other.example.org")
	w.serve(host)
	for range 2 {
		w.exchangeAll()
		fixture.Equal(t, "what the host is shown when it is back", fmt.Sprint(w.shown(host)), "[default]")
		w.reconnect()
	}
}

func TestRenewalsAndAFillDoNotWaitForEachOther(t *testing.T) {
	w, host := newWorld(t), modelNames[0]
	w.serve(host)
	for chain := 1; chain < fewestChains; chain++ {
		for _, name := range namesIn(chain, 2) {
			w.serve(name)
		}
	}
	w.settle()
	w.startFill()
	respond := func(responses int) {
		for range 3 * responses {
			w.exchangeSecrets()
		}
	}
	renew := func() {
		w.issue(host, host)
		w.follow()
	}

	renew()
	respond(4)
	first, end := w.active.set.slotsOf(0)
	renewed := false
	for slot := first; slot < end; slot++ {
		renewed = renewed || w.slots[slotName(w.active.set.String(), slot)].content == w.store[host]
	}
	fixture.Equal(t, "the old listener has the renewal", renewed, true)
	for renewals := 0; !w.started.Has(w.warming.set.String()); renewals++ {
		if renewals == 50 {
			t.Fatal("the fill does not end")
		}
		renew()
		respond(2)
	}
}

func TestAHostWaitsIfOnlyTheNewSlotsHaveRoom(t *testing.T) {
	w, _, _ := fillingWorld(t)
	w.count = 300
	w.publish()
	w.sendListener()
	w.exchangeAll()
	w.serve(modelNames[2])
	for w.exchangeSecrets() {
		for _, secret := range w.due {
			set, _, _ := parseSlotName(secret.Name)
			fixture.Equal(t, "the set that is written", set, w.warming.set.String())
		}
	}
	w.takeOver()
	fixture.Equal(t, "what the new listener shows", fmt.Sprint(w.shown(modelNames[2])), "["+modelNames[2]+"]")
}

func TestAStaleReplicaTakesNoOutgoingSlotBack(t *testing.T) {
	w, host, _ := fillingWorld(t)
	w.exchangeAll()
	had := fmt.Sprint(w.slots)
	w.issue(host, host)
	w.stale = sets.New(host)
	w.reconnect()
	w.exchangeAll()
	fixture.Equal(t, "the slots", fmt.Sprint(w.slots), had)
}

func TestAListenerThatMayStartIsNeverBehindTheOldOne(t *testing.T) {
	w, _, _ := fillingWorld(t)
	w.exchangeAll()
	fixture.Equal(t, "it may start", w.started.Has(w.warming.set.String()), true)
	for chain := 1; chain < fewestChains; chain++ {
		w.serve(namesIn(chain, 1)[0])
	}
	for w.exchangeSecrets() {
		for _, secret := range w.due {
			if set, _, _ := parseSlotName(secret.Name); set == w.active.set.String() && len(w.stream.current.pending) > 0 {
				t.Fatal("the old slots were written first")
			}
		}
	}
	last := namesIn(fewestChains-1, 1)[0]
	fixture.Equal(t, "what the old one shows in the end", fmt.Sprint(w.shown(last)), "["+last+"]")
}

package slots

import (
	"fmt"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

// fillingWorld has a listener that serves two hosts, and its successor, whose slots are still empty.
func fillingWorld(t *testing.T) (w *world, host, neighbour string) {
	w, host, neighbour = newWorld(t), modelNames[0], modelNames[1]
	w.serve(host)
	w.serve(neighbour)
	w.settle()
	w.generation++
	w.sendListener()
	return w, host, neighbour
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

func TestARenewalDoesNotWaitForNewSlots(t *testing.T) {
	for range 20 { // The sets' names are random, and must not decide.
		w, host, _ := fillingWorld(t)
		w.issue(host, host)
		w.follow()
		for w.inSlot(host) != w.store[host].Version {
			if !w.exchangeSecrets() {
				t.Fatal("it was never written")
			}
			for _, secret := range w.due {
				set, _, _ := parseSlotName(secret.Name)
				fixture.Equal(t, "the set that is written first", set, w.active.set.String())
			}
		}
	}
}

func TestAHostIsNotHandedOverWhileTheNewListenerLeadsItElsewhere(t *testing.T) {
	w, host, neighbour := newWorld(t), modelNames[0], modelNames[1]
	w.serve(host)
	w.settle()
	w.issue(host, host, neighbour)
	w.generation++
	w.sendListener()
	w.handOver(host)
	w.exchangeAll()
	fixture.Equal(t, "what the old listener shows", fmt.Sprint(w.shown(host)), "["+host+"]")
	w.settle()
}

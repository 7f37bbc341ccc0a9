package slots

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/test/fixture"
)

// serve gives a name a certificate in a Secret of that name.
func (w *world) serve(name string, others ...string) {
	w.issue(name, append(others, name)...)
	w.byName[name] = name
	w.publish()
}

// serveDefault gives the port a default certificate that lists a name.
func (w *world) serveDefault(name string) {
	w.fallback = theDefault
	w.issue(theDefault, name)
	w.publish()
}

// inSlot returns the version of the certificate that the gateway has in a name's slot.
func (w *world) inSlot(name string) string {
	for _, slot := range w.slots {
		if o := occupantIn(slot.version); o.serverName == name {
			return o.content.Version
		}
	}
	return "none"
}

func TestAListenerFromAnEarlierStreamStartsOnlyOnceItIsRight(t *testing.T) {
	w, host := newWorld(t), modelNames[0]
	w.serve(host)
	w.sendListener()
	w.issue(host, host, "*.example.org")
	w.reconnect()
	w.exchangeAll()
	fixture.Equal(t, "the one that leads to an empty slot starts", w.started.Len(), 0)
	w.sendListener()
	w.takeOver()
	fixture.Equal(t, "what the next shows", fmt.Sprint(w.shown(host)), "["+host+"]")
}

func TestTheDefaultCertificateIsWrittenFirst(t *testing.T) {
	w := newWorld(t)
	for _, name := range modelNames {
		w.serve(name)
	}
	w.serveDefault("*.example.com")
	w.sendListener()
	first := slotName(w.warming.set.String(), defaultSlot)
	for w.slots[first].content == nil {
		if !w.exchangeSecrets() {
			t.Fatal("it was never written")
		}
	}
	for _, name := range modelNames {
		fixture.Equal(t, "what "+name+" has by then", w.inSlot(name), "none")
	}
	w.settle()
}

func TestSlotsThatFollowNoPlanTakeOnlyRenewalsThatFit(t *testing.T) {
	w, host, neighbour := newWorld(t), modelNames[0], modelNames[1]
	w.serve(host)
	w.settle()
	w.stream.Retire()
	w.issue(host, host)
	w.follow()
	w.exchangeAll()
	renewed := w.store[host].Version
	fixture.Equal(t, "after a renewal", w.inSlot(host), renewed)
	w.issue(host, host, neighbour)
	w.follow()
	w.exchangeAll()
	fixture.Equal(t, "after one that lists a neighbour", w.inSlot(host), renewed)
}

func TestAStaleReplicaTakesNoSlotBack(t *testing.T) {
	for _, followsPlan := range []bool{true, false} {
		w, host := newWorld(t), modelNames[0]
		w.serve(host)
		w.serveDefault("*.example.com")
		w.settle()
		had := fmt.Sprint(w.slots)

		w.issue(host, host)
		w.issue(theDefault, "*.example.com")
		w.stale = sets.New(host, theDefault)
		if !followsPlan {
			w.listenerVersion = ""
		}
		w.reconnect()
		w.exchangeAll()
		fixture.Equal(t, "the slots", fmt.Sprint(w.slots), had)
	}
}

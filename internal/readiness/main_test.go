package readiness

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kourier/kourier/test/fixture"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(fixture.Patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

package envoy_test

import (
	"testing"

	"github.com/kourier/kourier/pkg/envoy"
)

func TestHeaderValuesAreLiteral(t *testing.T) {
	for value, want := range map[string]string{"100%": "100%%", "%ENVIRONMENT(X)%": "%%ENVIRONMENT(X)%%", "": ""} {
		route := forward()
		envoy.WithRequestHeaders(map[string]string{"a": value})(route)
		if got := route.GetRequestHeadersToAdd()[0]; got.GetHeader().GetValue() != want || got.GetKeepEmptyValue() != (value == "") {
			t.Errorf("%q is set as %v, want %q", value, got, want)
		}
	}
}

func TestRoutesHaveNoTimeLimit(t *testing.T) {
	if timeout := forward().GetRoute().GetTimeout(); timeout == nil || timeout.AsDuration() != 0 {
		t.Errorf("the timeout is %v; unset, it is 15 s", timeout)
	}
}

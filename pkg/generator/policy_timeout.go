package generator

import (
	"errors"
	"fmt"
	"time"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

func timeoutPolicy(p *policies) {
	read(p, &p.timeout, parseTimeout, annotation{"timeout", "", "How long the whole response may take, retries included, in seconds or as a duration. Then the client gets 504. Websockets are exempt."})
	if p.timeout > 0 {
		p.apply(envoy.WithTimeout(p.timeout), summary(fmt.Sprintf("timeout: %v for all tries together, then 504", p.timeout)))
	}
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := typed.Duration(text, "s")
	if timeout > 0 && timeout < time.Millisecond { // Envoy would round it down to no limit.
		return 0, errors.New("want at least 1ms")
	}
	return timeout, err
}

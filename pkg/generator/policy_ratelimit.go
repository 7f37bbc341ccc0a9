package generator

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

const rateLimitAnnotation, clientRateLimitAnnotation = "rate-limit", "rate-limit-per-client"

func rateLimitPolicy(p *policies) {
	var limit rate
	read(p, &limit, parseRate, annotation{rateLimitAnnotation, "", "Requests that each gateway takes for each public host, such as 100/s, 20/m or 1000/h. The rest get 429."})
	if limit.requests > 0 && p.public && !p.challenge {
		p.apply(envoy.WithRateLimit(limit.requests, limit.period),
			summary(fmt.Sprintf("rate-limit: %d in %v for each gateway, then 429", limit.requests, limit.period)))
	}
}

func clientRateLimitPolicy(p *policies) {
	for _, each := range readEach(p, parseRate, annotation{clientRateLimitAnnotation, "", "Requests that each gateway takes from each client address for each public host, such as 10/s. The rest get 429."}) {
		if limit := each.value; limit.requests > 0 && p.public {
			p.apply(envoy.WithClientRateLimit(each.from.ingress.String(), limit.requests, limit.period),
				summary(fmt.Sprintf("%s: %d in %v for each address and gateway, then 429%s", clientRateLimitAnnotation, limit.requests, limit.period, from(each.from))))
		}
	}
}

type rate struct {
	requests uint32
	period   time.Duration
}

func parseRate(text string) (rate, error) {
	count, unit, _ := strings.Cut(strings.ToLower(text), "/")
	requests, err := typed.Count(count, 1, 1_000_000_000)
	period := map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour,
	}[strings.TrimSpace(unit)]
	if err != nil || period == 0 {
		return rate{}, errors.New("want a rate such as 100/s, 20/m or 1000/h")
	}
	return rate{requests, period}, nil
}
